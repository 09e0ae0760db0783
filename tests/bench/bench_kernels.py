"""The kernel library on 8- and 16-bit types, planning and counting included.

Throughput counts the bytes of the input or the output, whichever is larger.
"""

import warnings

import numpy as np
from harness import Side
from kernel_shim.library import (
    CLIP,
    ISA,
    LARGE,
    SMALL,
    THREADS,
    aligned,
    converter,
    gaussian,
    memory_limit,
    runs_isa,
    timed,
)

from peers.runtimes import ort

FLOAT32 = {"dtype": "float32"}
SCALE = np.float32(CLIP / 127.5)
INT8 = {"dtype": "int8", "scale": SCALE}
SHAPES = {
    "axis 0, rows of 4096": (4096, 0),
    "axis 0, rows of 64": (64, 0),
    "axis 0, rows of 16": (16, 0),
    "last axis, rows of 4096": (4096, 1),
    "last axis, rows of 100": (100, 1),
    "last axis, rows of 16": (16, 1),
}


def side(name, make, x, out, target=None):
    """`make(x, out)` as a contender, less its time on one element."""
    return Side(name, make(x, out), target, empty=make(x[:1], out[:1]))


def torch_with(threads):
    import torch  # Takes seconds, and most rows do without it.

    warnings.filterwarnings("ignore", ".*quantize_per_tensor")
    torch.set_num_threads(threads)
    return torch


def quantize(bench, work, count, threads, isa=ISA, ort_target=None, limit_target=None):
    if not bench.wants(work):
        return
    x, out = gaussian(count), aligned(count, np.int8)

    def ours(x, out):
        return converter(x, FLOAT32, out, INT8, threads=threads, isa=isa)

    def onnx(x, out):
        return ort.quantizer(x, out, "int8", SCALE, threads=threads)

    def one_liner(x, _):
        return lambda: np.clip(np.rint(x / SCALE), -128, 127).astype(np.int8)

    def pytorch(x, _):
        torch = torch_with(threads)
        tensor = torch.from_numpy(x)
        return lambda: torch.quantize_per_tensor(tensor, float(SCALE), 0, torch.qint8)

    np.testing.assert_equal(ours(x, out)()[:SMALL].copy(), onnx(x, out)()[:SMALL])
    peers = [memory_limit(x, out, threads, limit_target)] if limit_target else []
    if ort_target:
        peers.append(side("ONNX Runtime", onnx, x, out, ort_target))
    bench.compare(work, side("ours", ours, x, out), *peers, size=x.nbytes, rounds=15)
    if ort_target and bench.wants(work := f"{work}, others"):
        others = side("numpy", one_liner, x, out), side("PyTorch", pytorch, x, out)
        bench.compare(work, side("ours", ours, x, out), *others, size=x.nbytes, rounds=5)


def dequantize(bench, work):
    if not bench.wants(work):
        return
    codes = converter(gaussian(LARGE), FLOAT32, aligned(LARGE, np.int8), INT8)()
    out = aligned(LARGE, np.float32)

    def ours(codes, out):
        return converter(codes, INT8, out, FLOAT32, threads=THREADS)

    def onnx(codes, out):
        return ort.dequantizer(codes, out, "int8", SCALE, threads=THREADS)

    def one_liner(codes, out):
        return lambda: np.multiply(codes, SCALE, out=out)

    def pytorch(codes, _):
        torch = torch_with(THREADS)
        tensor = torch._make_per_tensor_quantized_tensor(torch.from_numpy(codes), float(SCALE), 0)
        return tensor.dequantize

    np.testing.assert_equal(ours(codes, out)()[:SMALL].copy(), onnx(codes, out)()[:SMALL])
    peers = side("ONNX Runtime", onnx, codes, out, 1.2), memory_limit(codes, out, THREADS)
    bench.compare(work, side("ours", ours, codes, out), *peers, size=out.nbytes, rounds=15)
    if bench.wants(work := f"{work}, others"):
        others = side("numpy", one_liner, codes, out), side("PyTorch", pytorch, codes, out)
        bench.compare(work, side("ours", ours, codes, out), *others, size=out.nbytes, rounds=5)


def near_limit(bench, work, source, target, row=4096, goal=0.7, count=LARGE):
    """`source` to `target` on all threads. An `axis` gets a scale of its own for each index."""
    if not bench.wants(work := f"{work}, 256 MiB"):
        return
    # A multiple of 64 rows gives both buffers the sizes that the memory limit needs.
    shape = (count // row // 64 * 64, row)
    x = gaussian(count)[: shape[0] * row].reshape(shape)

    def spread(encoding):
        if "axis" not in encoding or "scale" not in encoding:
            return encoding
        factors = np.random.default_rng(0).uniform(0.98, 1.02, shape[encoding["axis"]])
        return {**encoding, "scale": factors * encoding["scale"]}

    def buffer(encoding):
        dtype = encoding.get("dtype")
        return aligned(x.size * np.dtype(dtype.removeprefix("b")).itemsize if dtype else 0)

    source, target = spread(source), spread(target)
    data = x
    if source != FLOAT32:
        data = converter(x, FLOAT32, buffer(source), {**source, "profile": ""}, threads=THREADS)()
    out = buffer(target)
    ours = timed(converter(data, source, out, target, shape=shape, threads=THREADS))
    size = max(data.nbytes, out.nbytes)
    bench.compare(work, ours, memory_limit(data, out, THREADS, goal), size=size)


def histogram(bench, work):
    if not bench.wants(work):
        return
    x = gaussian(LARGE)
    ours = timed(converter(x, FLOAT32, aligned(0), {}, threads=THREADS, histogram=True))
    torch = torch_with(THREADS)
    tensor = torch.from_numpy(x)
    # Both find the range first, as we do, and have about as many bins as this data fills of ours.
    peers = (
        Side("torch.histc", lambda: torch.histc(tensor, 2048), 5),
        Side("numpy.histogram", lambda: np.histogram(x, 2048), 5),
    )
    bench.compare(work, ours, *peers, size=x.nbytes, rounds=5)


def run(bench):
    work = "float32 -> int8"
    quantize(bench, f"{work}, 0.5 MiB, 1 thread", SMALL, 1, ort_target=1.25)
    quantize(bench, f"{work}, 256 MiB, all threads", LARGE, THREADS, ISA, 1.1, 0.9)
    if runs_isa("avx2"):
        quantize(bench, f"{work}, 256 MiB, avx2, 1 thread", LARGE, 1, "avx2", limit_target=0.8)
    dequantize(bench, "int8 -> float32, 256 MiB, all threads")

    for name, (row, axis) in SHAPES.items():
        near_limit(bench, f"quantize, {name}", FLOAT32, {**INT8, "axis": axis}, row)
        near_limit(bench, f"dequantize, {name}", {**INT8, "axis": axis}, FLOAT32, row)
    for profile in (
        "ncnn",
        "odp",
        "ra8",
        "pytorch",
        "pytorch-eager",
        "litert",
        "compressed-tensors",
    ):
        near_limit(bench, f"quantize, {profile}", FLOAT32, {**INT8, "profile": profile})
    for profile in ("one", "one-neon"):
        near_limit(bench, f"dequantize, {profile}", {**INT8, "profile": profile}, FLOAT32)
    for profile in ("mindspore", "onnx", "litert", "xnnpack"):
        target = {**INT8, "profile": profile, "scale": 1.3 * SCALE, "zero_point": 3}
        goal = 0.7 if profile == "mindspore" else None
        near_limit(bench, f"requantize, {profile}", INT8, target, goal=goal, count=4 * LARGE)
    for half in ("float16", "bfloat16"):
        near_limit(bench, f"cast, float32 -> {half}", FLOAT32, {"dtype": half})
        near_limit(bench, f"cast, {half} -> float32", {"dtype": half}, FLOAT32)

    for profile in ("faiss", "sentence-transformers"):
        ranges = {"dtype": "uint8", "profile": profile, "axis": 1, "max": np.full(384, CLIP)}
        near_limit(bench, f"quantize, {profile}, rows of 384", FLOAT32, ranges, 384)

    per_row = {"dtype": "int8", "axis": 0}
    near_limit(bench, "quantize, a computed scale per row of 768", FLOAT32, per_row, 768, None)
    near_limit(bench, "observe, range", FLOAT32, {}, goal=0.8)
    near_limit(bench, "observe, range, last axis of 384", FLOAT32, {"axis": 1}, 384, 0.8)
    histogram(bench, "observe, range and histogram, 256 MiB")
