"""Where a runtime disagrees with itself or declines a job, as docs/arithmetic.md says it does.

The other comparisons step around these. If one of them goes away, they can stop doing so.
"""

import platform

import ml_dtypes
import numpy as np
import pytest
import samples
from runtimes import faiss_codes, litert, ncnn_net, ort

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these were seen on x86")

FLOAT32 = {"dtype": "float32"}


def integers(dtype, scale):
    return {"dtype": dtype, "scale": np.float32(scale), "zero_point": 0}


@pytest.mark.parametrize(("dtype", "value"), [("float8_e4m3fn", 490), ("float8_e5m2", 62000)])
def test_onnx_runtime_departs_from_the_cast_table(client, dtype, value):
    x = np.full(64, value, np.float32)
    ours = client.cast(x, dtype, saturate=False)
    options = {"to": ort.onnx_type(dtype), "saturate": 0}
    theirs = ort.bind("Cast", x, "float32", np.empty_like(ours), dtype, **options)()
    with np.errstate(all="ignore"):
        assert ours.tobytes() == x.astype(getattr(ml_dtypes, dtype)).tobytes() != theirs.tobytes()


def test_onnx_runtime_has_no_float4_on_the_cpu():
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        ort.quantizer(np.zeros(64, np.float32), np.zeros(32, np.uint8), "float4_e2m1fn", 1)


def test_the_optimized_kernels_of_litert_differ_from_its_reference(rng):
    codes = rng.integers(-128, 128, 4096, np.int8)
    x = samples.beside((codes + 0.5) * np.float32(0.1), rng)
    jobs = [(x, FLOAT32, integers("int8", 0.1)), (codes, integers("int8", 1), integers("int8", 4))]
    assert any(
        not np.array_equal(litert.convert(*job, "optimized"), litert.convert(*job, "reference"))
        for job in jobs
    )


@pytest.mark.parametrize(("target", "ratio"), [("uint8", 1), ("int8", 129), ("int8", 1 / 257)])
def test_xnnpack_declines_the_requantizations_that_the_profile_refuses(target, ratio):
    with pytest.raises(NotImplementedError):
        litert.load(np.zeros(8, np.int8), integers("int8", ratio), integers(target, 1), "xnnpack")


def test_the_vector_code_of_ncnn_differs_from_its_tail(client):
    x = np.full(67, 0.49999997, np.float32)
    theirs = ncnn_net.quantize(x, np.float32([1]))
    assert (theirs[0], theirs[-1]) == (1, 0)
    assert not client.quantize(x, "int8", profile="ncnn", multiplier=1).data.any()


def test_the_vector_code_of_faiss_decodes_otherwise_than_its_scalar_code(weights):
    index = faiss_codes.trained_index(weights)
    codes = index.sa_encode(weights)
    with faiss_codes.scalar_code():
        scalar = index.sa_decode(codes)
    vector = index.sa_decode(codes)
    assert not np.array_equal(vector, scalar)
    np.testing.assert_allclose(vector, scalar, atol=1e-6)
