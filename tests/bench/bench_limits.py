"""The kernel library against the memory limit, planning and counting included. It needs no peer.

A row's name starts with its group, so `--rows ^blocks` runs one. A row has 2^26 elements, or
256 MiB of int8, and throughput counts the bytes of its larger side.

The rows from or to bfloat16 have as many elements as their float32 twins, and show both times.
"""

import math

import numpy as np
from harness import Side
from kernel_shim.library import (
    CLIP,
    ISAS,
    LARGE,
    THREADS,
    converter,
    gaussian,
    memory_limit,
    room_for,
)

FLOAT32, BFLOAT16 = {"dtype": "float32"}, {"dtype": "bfloat16"}
INT8 = {"dtype": "int8", "scale": CLIP / 127.5}
CHECKPOINT = {"profile": "compressed-tensors"}
# The code that one scale maps the clipping point to.
TOPS = {
    **dict.fromkeys(("int16", "uint16"), 32767),
    **dict.fromkeys(("int4", "uint4"), 7.5),
    **dict.fromkeys(("int2", "uint2"), 1.5),
    "float8_e4m3fn": 448,
    "float8_e4m3fnuz": 240,
    **dict.fromkeys(("float8_e5m2", "float8_e5m2fnuz"), 57344),
}
# The types whose blocks' scales lie beside the codes, with typical ones.
BLOCKS = {
    "nf4": (64, {"scale": 2.5}),
    **dict.fromkeys(("mxfp4", "mxfp8_e4m3", "mxfp8_e5m2"), (32, {"scale": 0.5})),
    "nvfp4": (16, {"scale": 192, "tensor_scale": 500}),
}
COMPUTED = {
    "int8, each row of 768": ({"dtype": "int8", "axis": 0}, 768),
    "int4, blocks of 32": ({"dtype": "int4", "axis": 1, "block_size": 32}, 4096),
    "int4, blocks of 128": ({"dtype": "int4", "axis": 1, "block_size": 128}, 4096),
    "float8, tiles of 128 x 128": ({"dtype": "float8_e4m3fn", "block_shape": (128, 128)}, 4096),
}
# What the command asks for, by the names of llm-compressor's schemes.
SCHEMES = {
    "W8A8": {"dtype": "int8", "axis": 0},
    "FP8_DYNAMIC": {"dtype": "float8_e4m3fn", "axis": 0},
    "FP8_BLOCK": {"dtype": "float8_e4m3fn", "block_shape": (128, 128)},
    "W4A16": {"dtype": "uint4", "axis": 1, "block_size": 128},
    "W4A16_ASYM": {"dtype": "uint4", "axis": 1, "block_size": 128, "symmetric": False},
    "NVFP4A16": {"dtype": "nvfp4", "tensor_scale": 500},
    "MXFP4A16": {"dtype": "mxfp4"},
    "MXFP8A16": {"dtype": "mxfp8_e4m3"},
}


def with_each_scale(encoding, shape):
    """Gives each index of an `axis`, and each block of a block format, a scale of its own."""
    if "scale" in encoding and "axis" in encoding:
        factors = np.random.default_rng(0).uniform(0.98, 1.02, shape[encoding["axis"]])
        return encoding | {"scale": factors * encoding["scale"]}
    if "scale" in encoding and encoding["dtype"] in BLOCKS:
        blocks = math.prod(shape) // BLOCKS[encoding["dtype"]][0]
        return encoding | {"scale": np.full(blocks, encoding["scale"], np.float32)}
    return encoding


def prepare(source, target, shape, threads, isa):
    """Our side, its input and its output."""
    count = math.prod(shape)
    source, target = with_each_scale(source, shape), with_each_scale(target, shape)
    if source in (FLOAT32, BFLOAT16):
        data = gaussian(LARGE, source["dtype"])[:count]
    else:
        data = room_for(count, source["dtype"])
        # One-byte rows have more elements than there are floats, and repeat them.
        for part in np.split(data, math.ceil(count / LARGE)):
            rows = shape[0] * part.size // data.size
            x = gaussian(LARGE)[: rows * shape[1]].reshape(rows, -1)
            converter(x, FLOAT32, part, source | {"profile": ""}, threads=THREADS).call()
    out = room_for(count, target.get("dtype", ""))
    return converter(data, source, out, target, shape=shape, threads=threads, isa=isa), data, out


def row(bench, work, source, target, goal, *, width=4096, threads=THREADS, count=LARGE, twin=False):
    """With `twin`, the same with bfloat16 in place of float32 follows."""
    # A multiple of 128 rows gives both buffers the sizes that the memory limit needs.
    shape = (count // width // 128 * 128, width)
    for isa in ISAS:
        how = f"{isa}, {threads} thread{'s' * (threads > 1)}"
        plain, narrow = f"{work}, {how}", f"{work}, in bfloat16, {how}"
        if not (bench.wants(plain) or (twin and bench.wants(narrow))):
            continue
        ours, data, out = prepare(source, target, shape, threads, isa)
        options = {"output": "given", "rounds": 7}
        if bench.wants(plain):
            limit, size = memory_limit(data, out, threads, goal), max(data.nbytes, out.nbytes)
            bench.compare(plain, ours, limit, size=size, **options)
        if twin and bench.wants(narrow):
            sides = (BFLOAT16 if side == FLOAT32 else side for side in (source, target))
            wide = Side("ours in float32", ours.call, 0.8, ours.prepare, yardstick=True)
            bench.compare(narrow, prepare(*sides, shape, threads, isa)[0], wide, **options)


def both_ways(bench, group, dtype, fields, there, back, computed=None, **options):
    encoding = {"dtype": dtype, **fields}
    target = encoding if computed is None else {"dtype": dtype, **computed}
    row(bench, f"{group}: to {dtype}", FLOAT32, target, there, threads=1, **options)
    row(bench, f"{group}: from {dtype}", encoding, FLOAT32, back, threads=1, **options)


def int8(bench):
    row(bench, "int8: quantize", FLOAT32, INT8, 0.9)
    row(bench, "int8: quantize", FLOAT32, INT8, 0.8, threads=1)
    row(bench, "int8: dequantize", INT8, FLOAT32, 0.7)
    for axis, width in (0, 4096), (0, 64), (0, 16), (1, 4096), (1, 100), (1, 16):
        name, encoding = f"{('axis 0', 'last axis')[axis]}, rows of {width}", INT8 | {"axis": axis}
        row(bench, f"axes: quantize, {name}", FLOAT32, encoding, 0.7, width=width)
        row(bench, f"axes: dequantize, {name}", encoding, FLOAT32, 0.7, width=width)
    for name in "ncnn", "odp", "ra8", "pytorch", "pytorch-eager", "litert", "compressed-tensors":
        row(bench, f"profiles: quantize, {name}", FLOAT32, INT8 | {"profile": name}, 0.7)
    for name in "one", "one-neon":
        row(bench, f"profiles: dequantize, {name}", INT8 | {"profile": name}, FLOAT32, 0.7)
    for name in "faiss", "sentence-transformers":
        ends = {"min": np.full(384, -CLIP), "max": np.full(384, CLIP)}
        target = {"dtype": "uint8", "profile": name, "axis": 1, **ends}
        row(bench, f"profiles: quantize, {name}, rows of 384", FLOAT32, target, 0.7, width=384)
    for name in "mindspore", "onnx", "litert", "xnnpack":
        target = INT8 | {"profile": name, "scale": 1.3 * INT8["scale"], "zero_point": 3}
        row(bench, f"requantize: {name}", INT8, target, 0.6, count=4 * LARGE)


def run(bench):
    int8(bench)
    for half in "float16", "bfloat16":
        row(bench, f"casts: to {half}", FLOAT32, {"dtype": half}, 0.7)
        row(bench, f"casts: from {half}", {"dtype": half}, FLOAT32, 0.7)
    row(bench, "ranges: of the tensor", FLOAT32, {}, 0.8)
    row(bench, "ranges: of each of 384 columns", FLOAT32, {"axis": 1}, 0.8, width=384)

    for name, (target, width) in COMPUTED.items():
        row(bench, f"computed: {name}", FLOAT32, target, 0.7, width=width, twin=True)
    for name, target in SCHEMES.items():
        row(bench, f"schemes: {name}", BFLOAT16, target | CHECKPOINT, None)

    for dtype, (_, fields) in BLOCKS.items():
        # nvfp4 would read its input twice to compute its second scale.
        computed = {name: value for name, value in fields.items() if name != "scale"}
        both_ways(bench, "blocks", dtype, fields, 0.6, 0.65, computed, twin=True)
    both_ways(bench, "types", "float4_e2m1fn", {"scale": CLIP / 6}, 0.5, 0.65, twin=True)
    for dtype, top in TOPS.items():
        zero = {"zero_point": int(top) + 1} if dtype.startswith("uint") else {}
        both_ways(bench, "types", dtype, {"scale": CLIP / top, **zero}, 0.5, 0.5)
    both_ways(bench, "types", "bit", {}, 0.5, 0.5)
    for dtype in "q8_0", "q4_0", "q4_1", "q5_0", "q5_1":
        goal = 0.7 if dtype == "q5_1" else 0.5
        both_ways(bench, "ggml", dtype, {}, goal, goal)
