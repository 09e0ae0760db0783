"""The `litert` profile against LiteRT's reference kernels, and `xnnpack` against its delegate."""

import numpy as np
import pytest
import samples
from runtimes import litert

import quantwire as qw

FLOAT32 = {"dtype": "float32"}
KERNELS = {"litert": "reference", "xnnpack": "xnnpack"}


@pytest.mark.parametrize(
    ("profile", "dtype", "groups"),
    [
        *(("litert", t, g) for t in ("int8", "uint8", "int16") for g in ({}, {"axis": 1})),
        *(("xnnpack", t, {}) for t in ("int8", "uint8")),
    ],
    ids=str,
)
def test_codes_and_values_match(client, same, scaled, profile, dtype, groups):
    x, fields = scaled(dtype, zero_points=dtype != "int16", **groups)
    q = client.quantize(x, dtype, profile=profile, **fields)
    encoding = {"dtype": dtype, "zero_point": np.zeros_like(fields["scale"], int), **fields}
    same("ai-edge-litert", q.data, litert.convert(x, FLOAT32, encoding, KERNELS[profile]))
    if dtype != "int16" or not groups:  # LiteRT dequantizes int16 only per tensor.
        values = litert.convert(q.data, encoding, FLOAT32, KERNELS[profile])
        same("ai-edge-litert", client.dequantize(q), values)


@pytest.mark.parametrize(
    ("profile", "source", "target"),
    [
        *(("litert", s, t) for s in ("int8", "uint8") for t in ("int8", "uint8", "int16")),
        *(("litert", s, t) for s in ("int16", "int32") for t in ("int8", "int16")),
        *(("xnnpack", t, t) for t in ("int8", "uint8")),
    ],
)
def test_requantized_codes_match(client, same, rng, profile, source, target):
    def encoding(dtype, scale):
        zero_point = rng.integers(*samples.code_range(dtype)) if "8" in dtype else 0
        return {"dtype": dtype, "scale": np.float32(scale), "zero_point": int(zero_point)}

    low, high = np.clip(samples.code_range(source), -(2**22), 2**22)
    least = -8 if profile == "xnnpack" else -16
    # Powers of two make the most ties.
    for exponent in [*range(least, 8), *rng.uniform(least, 7, 112)]:
        before = encoding(source, rng.uniform(0.001, 1))
        after = encoding(target, before["scale"] / 2.0**exponent)
        codes = rng.integers(low, high, 8195, endpoint=True).astype(source)
        q = client.requantize(qw.QuantizedTensor(codes, **before), profile=profile, **after)
        same("ai-edge-litert", q.data, litert.convert(codes, before, after, KERNELS[profile]))
