"""The layout of compressed-tensors in numpy. ./dev checkpoints compares with the real one."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np

FLOAT8, FLOAT4, BFLOAT16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.bfloat16
# The rows and columns that share a scale, where 0 is all, and the largest code as the scale has it.
SCHEMES = {
    "fp8_dynamic": (1, 0, 448),
    "fp8_block": (128, 128, 448),
    "w8a8": (1, 0, 127.5),
    "w8a16": (1, 128, 127.5),
    "w4a16": (1, 128, 7.5),
    "w4a16_asym": (1, 128, 15),
    "nvfp4a16": (1, 16, 6),
    "mxfp4a16": (1, 32, 4),
    "mxfp8a16": (1, 32, 256),
}
FUSED = [("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")]


def config(folder="out"):
    return json.loads(Path(folder, "config.json").read_text())


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def nibbles(codes):
    return np.ascontiguousarray(codes[:, ::2] | codes[:, 1::2] << 4)


def spread(values, tile, shape):
    """The value of its tile for each element."""
    return np.float32(values).repeat(tile[0], 0).repeat(tile[1], 1)[: shape[0], : shape[1]]


def layer(weight, scheme, block_size, largest):
    """Its arrays by their endings, and the values that they stand for. No group is all zeros."""

    def narrow(values):
        return np.float32(np.float32(values).astype(weight.dtype))

    x, (height, width, top) = np.float32(weight), SCHEMES[scheme]
    tile = height, block_size or width or x.shape[1]
    padded = np.pad(x, [(0, -length % size) for length, size in zip(x.shape, tile, strict=True)])
    tiles = padded.reshape(-1, tile[0], padded.shape[1] // tile[1], tile[1])
    low, high = tiles.min((1, 3), initial=0), tiles.max((1, 3), initial=0)
    amax, zero, arrays = np.maximum(-low, high), np.zeros_like(low), {}
    scale = narrow(amax / np.float32(top))
    if scheme == "w4a16_asym":
        scale = narrow(narrow(high - low) / np.float32(top))
        zero = np.rint(narrow(-8 - narrow(low / scale)).clip(-8, 7))
        words = np.pad(np.uint8(zero + 8), [(0, -len(x) % 8), (0, 0)])
        arrays["_zero_point"] = nibbles(words.T).view(np.int32).T
    arrays["_scale"] = scale.astype(weight.dtype)
    if scheme.startswith("mx"):
        exponent = (amax.view(np.uint32) + (1 << 21) >> 23) - int(np.log2(top))
        arrays["_scale"], scale = np.uint8(exponent), (exponent << 23).view(np.float32)
    if scheme == "nvfp4a16":
        arrays["_global_scale"] = whole = narrow(narrow([1 / largest]) * np.float32(448 * 6))
        arrays["_scale"] = (scale * whole).clip(0, 448).astype(FLOAT8)
        scale = np.float32(arrays["_scale"]) / whole
    scale, zero = spread(scale, tile, x.shape), spread(zero, tile, x.shape)
    steps = x / scale if scheme == "nvfp4a16" else narrow(x / scale)

    if "fp8" in scheme:
        arrays[""] = codes = steps.clip(-448, 448).astype(FLOAT8)
    elif "fp4" in scheme:
        codes = steps.clip(-6, 6).astype(FLOAT4)
        arrays["_packed"] = nibbles(codes.view(np.uint8))
    elif scheme == "w8a8":
        arrays[""] = codes = np.int8(np.rint(steps).clip(-128, 127))
    else:
        half = 128 if scheme == "w8a16" else 8
        codes = np.int16(np.rint(narrow(steps + zero)).clip(-half, half - 1))
        stored = np.uint8(codes + half)
        arrays["_packed"] = (stored if half == 128 else nibbles(stored)).view(np.int32)
        arrays["_shape"] = np.int64(x.shape)
        codes = codes - np.int16(zero)
    return arrays, np.float32(codes) * scale


def layers(tensors, scheme, block_size):
    for name, x in tensors.items():
        if not name.endswith("_proj.weight"):
            continue
        own = name.split(".")[-2]
        partners = next((each for each in FUSED if own in each), [own])
        fused = [tensors.get(name.replace(own, other), x) for other in partners]
        yield name, layer(x, scheme, block_size, max(np.abs(np.float32(w)).max() for w in fused))


def by_the_layout(tensors, scheme, block_size=None):
    expected = dict(tensors)
    for name, (arrays, _) in layers(tensors, scheme, block_size):
        del expected[name]
        expected |= {name + ending: array for ending, array in arrays.items()}
    return expected


def exact_values(tensors, scheme):
    """What the codes of each linear layer stand for, as float32."""
    return {name: values for name, (_, values) in layers(tensors, scheme, None)}


def dequantized(tensors, scheme, dtype):
    """As compressed-tensors gives them: first in the scales' type, or else in bfloat16."""
    return tensors | {
        name: x.astype(BFLOAT16 if scheme[:2] in ("nv", "mx") else tensors[name].dtype).astype(
            dtype
        )
        for name, x in exact_values(tensors, scheme).items()
    }
