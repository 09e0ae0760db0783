"""The formats that search for their scales, against ggml_quantize_chunk and ggml's dequantizers."""

import ml_dtypes
import numpy as np
import pytest
import samples
from runtimes import ggml

import quantwire as qw

# The largest of the hard blocks overflow their headers.
pytestmark = pytest.mark.filterwarnings("ignore:some finite values are too large")

# A million values, in four experts.
SHAPE = (4, 342, 768)


@pytest.fixture(params=["hard blocks", "weights", "bfloat16 weights"])
def x(request, weights, rng):
    if request.param == "hard blocks":
        return samples.hard_blocks(SHAPE, rng)
    kind = np.float32 if request.param == "weights" else ml_dtypes.bfloat16
    return weights.reshape(SHAPE).astype(kind)


@pytest.mark.parametrize("dtype", ggml.SEARCHED)
def test_blocks_match(client, same, x, dtype):
    q = client.quantize(x, dtype)
    same("llama.cpp", q.data, ggml.chunk_quantizer(x.astype(np.float32), dtype)())


@pytest.mark.parametrize("dtype", ggml.WEIGHTED)
def test_blocks_match_with_importance(client, same, x, rng, dtype):
    importance = samples.importances(SHAPE[-1], rng)
    q = client.quantize(x, dtype, importance=importance)
    theirs = [
        ggml.chunk_quantizer(expert, dtype, weights)()
        for expert, weights in zip(x.astype(np.float32), importance, strict=True)
    ]
    same("llama.cpp", q.data, np.concatenate(theirs))


@pytest.mark.parametrize("dtype", ["q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"])
@pytest.mark.parametrize("columns", [32, 576, 65_568])
def test_rows_of_any_length_match_with_importance(client, same, weights, rng, dtype, columns):
    x = weights.ravel()[: 200_000 // columns * columns].reshape(-1, columns)
    importance = samples.importances(columns, rng)[0]
    q = client.quantize(x, dtype, importance=importance)
    same("llama.cpp", q.data, ggml.chunk_quantizer(x, dtype, importance)())


@pytest.mark.parametrize("dtype", ggml.SEARCHED)
def test_any_bytes_are_read_as_by_ggml(client, same, rng, dtype):
    rows = 4096
    blocks = rng.integers(0, 256, (rows, ggml.row_bytes(dtype, 256)), np.uint8)
    theirs = ggml.dequantizer(blocks, np.empty((rows, 256), np.float32), dtype)()
    theirs[np.isnan(theirs)] = np.nan  # Ours has one NaN on every CPU.
    same(
        "llama.cpp",
        client.dequantize(qw.QuantizedTensor(blocks, dtype, shape=theirs.shape)),
        theirs,
    )
