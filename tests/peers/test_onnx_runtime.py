"""The `onnx` profile against ONNX Runtime, and against ONNX's own evaluator for float4."""

import ml_dtypes
import numpy as np
import pytest
import samples
from onnx import helper
from onnx.reference import ReferenceEvaluator
from runtimes import ort

import quantwire as qw

INTEGERS = ["int8", "uint8", "int16", "uint16", "int4", "uint4", "int2", "uint2"]
FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
GROUPS = {
    "tensor": {},
    "rows": {"axis": 0},
    "columns": {"axis": 1},
    "blocks": {"axis": 1, "block_size": 32},
    "short-blocks": {"axis": 0, "block_size": 100},
}
SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, 1e30, -1e30, -1e-40, np.nan, -np.nan])

each_grouping = pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)


def runtime_codes(x, q, **options):
    return ort.quantizer(x, np.zeros(q.data.nbytes, np.uint8), q.dtype, **options)()


@each_grouping
@pytest.mark.parametrize("dtype", INTEGERS + FLOAT8)
def test_codes_and_values_match(client, same, scaled, dtype, groups):
    x, fields = scaled(dtype, **groups)
    q = client.quantize(x, dtype, **fields)
    same("onnxruntime", q.data, runtime_codes(x, q, **fields))
    values = ort.dequantizer(q.data, np.empty_like(x), dtype, **fields)()
    same("onnxruntime", client.dequantize(q), values)


@pytest.mark.parametrize("dtype", INTEGERS + FLOAT8)
def test_nan_infinity_and_negative_zero_match(client, same, dtype):
    x = np.tile(SPECIAL, 64)
    q = client.quantize(x, dtype, scale=0.5)
    same("onnxruntime", q.data, runtime_codes(x, q, scale=0.5))


@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8_without_saturation_matches(client, same, rng, dtype):
    x = samples.beside(samples.ties(samples.levels(dtype), rng), rng)
    x[0, : SPECIAL.size] = SPECIAL
    codes = client.cast(x, dtype, saturate=False)
    with np.errstate(all="ignore"):
        same("ml_dtypes", codes[1:], x[1:].astype(dtype))
    # Just past the largest value the runtime departs from ONNX's table, which ml_dtypes follows.
    low, high = {"float8_e4m3fn": (480, 496), "float8_e5m2": (61440, 65536)}.get(dtype, (0, 0))
    agreed = ~((low <= abs(x)) & (abs(x) < high))
    cast = ort.bind(
        "Cast", x, "float32", np.empty_like(codes), dtype, to=ort.onnx_type(dtype), saturate=0
    )
    same("onnxruntime", codes[agreed], cast()[agreed])


@each_grouping
def test_float4_matches_the_evaluator(client, same, scaled, groups):
    x, fields = scaled("float4_e2m1fn", **groups)
    x = np.where(x == x.flat[0], np.float32(-0.0), x)
    q = client.quantize(x, "float4_e2m1fn", **fields)
    scale = np.asarray(fields["scale"])
    feeds = {"s": scale, "z": np.zeros(scale.shape, ml_dtypes.float4_e2m1fn)}

    def evaluate(operator, x):
        node = helper.make_node(operator, ["x", "s", "z"], ["y"], **groups)
        return ReferenceEvaluator(node).run(None, {"x": x, **feeds})[0]

    same("onnx", q.unpack(), evaluate("QuantizeLinear", x))
    same("onnx", client.dequantize(q), evaluate("DequantizeLinear", q.unpack()))


def test_int32_values_match(client, same, rng):
    codes = rng.integers(-(2**31), 2**31, samples.SHAPE, np.int32)
    codes >>= rng.integers(0, 28, samples.SHAPE, np.int32)
    fields = {"scale": np.float32(rng.uniform(1e-5, 1e-3, samples.SHAPE[1])), "axis": 1}
    values = ort.dequantizer(codes, np.empty(codes.shape, np.float32), "int32", **fields)()
    same("onnxruntime", client.dequantize(qw.QuantizedTensor(codes, "int32", **fields)), values)


def test_computed_uint8_scales_match_dynamic_quantization(client, same, model):
    for x in model.values():
        codes, scale, zero_point = ort.quantize_dynamically(x)
        q = client.quantize(x, "uint8")
        same("onnxruntime", q.scale, scale)
        same("onnxruntime", np.uint8(q.zero_point), zero_point)
        same("onnxruntime", q.data, codes)


@pytest.mark.parametrize("axis", [None, 0])
def test_every_weight_of_a_model_matches(client, same, model, axis):
    for x in model.values():
        q = client.quantize(x, "int8", axis=axis)
        same("onnxruntime", q.data, runtime_codes(x, q, scale=q.scale, axis=0))
