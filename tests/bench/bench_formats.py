"""The kernel library on sub-byte, float8 and block types, on one thread.

Throughput counts the bytes of the float32 side.
"""

import numpy as np
from harness import Side
from kernel_shim.library import (
    CLIP,
    LARGE,
    SMALL,
    aligned,
    converter,
    gaussian,
    memory_limit,
    timed,
)

from peers.runtimes import ggml, litert, ort

FLOAT32 = {"dtype": "float32"}
ROW = 4096
SIZES = {"0.5 MiB": SMALL, "256 MiB": LARGE}
# Each type's bits per element, and the code that a per-tensor scale maps the clipping point to.
TYPES = {
    "int16": (16, 32767),
    "uint16": (16, 32767),
    "int4": (4, 7.5),
    "uint4": (4, 7.5),
    "int2": (2, 1.5),
    "uint2": (2, 1.5),
    "float8_e4m3fn": (8, 448),
    "float8_e4m3fnuz": (8, 240),
    "float8_e5m2": (8, 57344),
    "float8_e5m2fnuz": (8, 57344),
    "float4_e2m1fn": (4, 6),
    **{name: (size / 4, None) for name, size in ggml.BLOCK_BYTES.items()},
    "nf4": (4, None),
    "mxfp4": (4, None),
    "mxfp8_e4m3": (8, None),
    "mxfp8_e5m2": (8, None),
    "bit": (1, None),
}
# The types whose scales lie beside the codes: their block size, and a typical scale.
SCALES_BESIDE = {"nf4": (64, 2.5), **{name: (32, 0.5) for name in TYPES if "mx" in name}}


def codes_for(count, dtype):
    return aligned(int(count * TYPES.get(dtype, (8,))[0]) // 8)


def race(bench, work, count, dtype, name, goal, ours, theirs, block=1):
    """Each of `ours(x, out)` and `theirs(x, out)` gives a call that returns its codes."""
    if not bench.wants(work):
        return
    x, tiny = gaussian(count).reshape(-1, ROW), gaussian(count)[:block].reshape(1, block)
    out, tiny_out = codes_for(count, dtype), codes_for(block, dtype)
    sides = (
        Side("ours", ours(x, out), empty=ours(tiny, tiny_out)),
        Side(name, theirs(x, out), goal, empty=theirs(tiny, tiny_out)),
    )
    # Both sides must be doing the same work.
    mine = sides[0].call()[: SMALL // 2].copy()
    np.testing.assert_equal(mine, np.asarray(sides[1].call()).reshape(-1).view("u1")[: mine.size])
    bench.compare(work, *sides, size=x.nbytes, rounds=15 if count == SMALL else 5)


def int4_blocks(bench, size, count):
    def fields(x):
        shape = (len(x), x.shape[1] // 32)
        scale = np.random.default_rng(0).uniform(0.98, 1.02, shape) * CLIP / 7.5
        return {"scale": scale.astype(np.float32), "axis": 1, "block_size": 32}

    def ours(x, out):
        return converter(x, FLOAT32, out, {"dtype": "int4", **fields(x)})

    def theirs(x, out):
        return ort.quantizer(x, out, "int4", **fields(x))

    work = f"int4 in blocks of 32, {size}"
    race(bench, work, count, "int4", "ONNX Runtime", 3, ours, theirs, block=32)


def float8_cast(bench, size, count):
    def ours(x, out):
        return converter(x, FLOAT32, out, {"dtype": "float8_e4m3fn"}, cast=True)

    def theirs(x, out):
        import torch  # Takes seconds, and most rows do without it.

        torch.set_num_threads(1)
        source = torch.from_numpy(x).ravel()
        target = torch.from_numpy(out).view(torch.float8_e4m3fn)
        return lambda: (target.copy_(source), out)[1]

    work = f"cast to float8_e4m3fn, {size}"
    race(bench, work, count, "float8_e4m3fn", "PyTorch", 2.5, ours, theirs)


def ggml_blocks(bench, size, count, dtype, goal):
    def ours(x, out):
        return converter(x, FLOAT32, out, {"dtype": dtype})

    def theirs(x, out):
        return ggml.quantizer(x, out, dtype)

    race(bench, f"{dtype} beside ggml, {size}", count, dtype, "ggml", goal, ours, theirs, block=32)


def xnnpack(bench, size, count):
    int8 = {"dtype": "int8", "scale": np.float32(CLIP / 127.5)}

    def ours(x, out):
        return converter(x, FLOAT32, out, {**int8, "profile": "xnnpack"})

    def theirs(x, _):
        interpreter = litert.load(x, FLOAT32, int8, "xnnpack")
        codes = interpreter.tensor(1)
        return lambda: (interpreter.invoke(), codes())[1]

    goal = 0.9 if count == SMALL else 1.0
    race(bench, f"xnnpack int8, {size}", count, "int8", "XNNPACK", goal, ours, theirs)


def both_ways(bench, dtype):
    there, back = f"float32 -> {dtype}, 256 MiB", f"{dtype} -> float32, 256 MiB"
    if not (bench.wants(there) or bench.wants(back)):
        return
    encoding = {"dtype": dtype}
    if top := TYPES[dtype][1]:
        encoding["scale"] = CLIP / top
    if dtype.startswith("uint"):
        encoding["zero_point"] = int(top) + 1
    x, codes = gaussian(LARGE).reshape(-1, ROW), codes_for(LARGE, dtype)
    quantize = converter(x, FLOAT32, codes, encoding)
    quantize()
    if bench.wants(there):
        limit = memory_limit(x, codes_for(LARGE, dtype), 1, 0.5)
        bench.compare(there, timed(quantize), limit, size=x.nbytes, rounds=5)
    if bench.wants(back):
        if dtype in SCALES_BESIDE:
            block, scale = SCALES_BESIDE[dtype]
            encoding["scale"] = np.full(LARGE // block, scale)
        out = aligned(LARGE, np.float32)
        ours = timed(converter(codes, encoding, out, FLOAT32, shape=x.shape))
        bench.compare(back, ours, memory_limit(codes, out, 1, 0.5), size=x.nbytes, rounds=5)


def run(bench):
    for size, count in SIZES.items():
        int4_blocks(bench, size, count)
        float8_cast(bench, size, count)
        ggml_blocks(bench, size, count, "q8_0", 1.0)
        ggml_blocks(bench, size, count, "q4_0", 2)
        xnnpack(bench, size, count)
    for dtype in TYPES:
        both_ways(bench, dtype)
