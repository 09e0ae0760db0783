"""The kernel library beside other libraries, on int8 and casts, planning and counting included.

Throughput counts the bytes of the larger side.
"""

import formulas
import ml_dtypes
import numpy as np
from harness import Side
from kernel_shim.library import (
    CLIP,
    ISAS,
    LARGE,
    SMALL,
    THREADS,
    aligned,
    check_equal,
    converter,
    gaussian,
    room_for,
)

from peers.runtimes import litert, ort

FLOAT32 = {"dtype": "float32"}
SCALE = np.float32(CLIP / 127.5)
INT8 = {"dtype": "int8", "scale": SCALE}
SIZES = {"0.5 MiB": SMALL, "256 MiB": LARGE}
# NumKong's name for each type.
CASTS = {"float16": "f16", "bfloat16": "bf16", "float8_e4m3fn": "e4m3"}


def race(bench, work, ours, calls, targets, output, size, exact=None):
    """`ours(isa)` beside each of `calls`. Those named in `exact`, or all, must give our bytes."""
    peers = [Side(name, call, targets.get(name)) for name, call in calls.items()]
    for isa in ISAS:
        side = ours(isa)
        check_equal(side, *(peer for peer in peers if exact is None or peer.name in exact))
        rounds = 15 if size <= 4 * SMALL else 7
        bench.compare(f"{work}, {isa}", side, *peers, output=output, size=size, rounds=rounds)


def wanted(bench, work):
    return any(bench.wants(f"{work}, {isa}") for isa in ISAS)


def quantize(bench, size, threads, target):
    x, large = gaussian(SIZES[size]), SIZES[size] == LARGE
    for output, out, peers in (
        ("given", aligned(x.size), formulas.quantizing_into),
        ("new", x.size, formulas.quantizing_anew),
    ):
        if not wanted(bench, work := f"to int8, {output} output, {size}, threads: {threads}"):
            continue

        def ours(isa, out=out):
            return converter(x, FLOAT32, out, INT8, threads=threads, isa=isa)

        calls = peers(x, SCALE, threads, compile=large)
        targets = {"ONNX Runtime": target} if output == "given" else {}
        race(bench, work, ours, calls, targets, output, x.nbytes, {"ONNX Runtime", "numpy"})


def dequantize(bench):
    if not wanted(bench, work := f"from int8, 256 MiB, threads: {THREADS}"):
        return
    codes = converter(gaussian(LARGE), FLOAT32, aligned(LARGE, np.int8), INT8).call()
    mine, out = aligned(LARGE, np.float32), aligned(LARGE, np.float32)
    calls = {
        "ONNX Runtime": ort.dequantizer(codes, out, "int8", SCALE, threads=THREADS),
        "numpy": lambda: np.multiply(codes, SCALE, out=out),
        "torch.compile": formulas.compiled(
            lambda q, scale: q.float() * scale, codes, SCALE, threads=THREADS, out=out
        ),
    }

    def ours(isa):
        return converter(codes, INT8, mine, FLOAT32, threads=THREADS, isa=isa)

    race(bench, work, ours, calls, {"ONNX Runtime": 1.2}, "given", out.nbytes)


def xnnpack(bench, size, target):
    if not wanted(bench, work := f"to int8 as xnnpack, {size}, threads: 1"):
        return
    x, out = gaussian(SIZES[size]).reshape(-1, 4096), aligned(SIZES[size])
    interpreter = litert.load(x, FLOAT32, INT8, "xnnpack")
    codes = interpreter.tensor(1)

    def ours(isa):
        return converter(x, FLOAT32, out, INT8 | {"profile": "xnnpack"}, isa=isa)

    calls = {"XNNPACK": lambda: (interpreter.invoke(), codes())[1]}
    race(bench, work, ours, calls, {"XNNPACK": target}, "given", x.nbytes)


def cast(bench, size, dtype):
    if not wanted(bench, work := f"cast to {dtype}, {size}, threads: 1"):
        return
    import numkong

    torch, x = formulas.torch_with(1), gaussian(SIZES[size])
    kind = getattr(torch, dtype)
    mine, out = room_for(x.size, dtype), room_for(x.size, dtype)
    source, target = torch.from_numpy(x), torch.from_numpy(out).view(kind)
    typed = out.view(getattr(ml_dtypes, dtype, dtype))
    viewed = numkong.from_pointer(out.ctypes.data, x.shape, CASTS[dtype], owner=out)
    calls = {
        "PyTorch": lambda: (target.copy_(source), out)[1],
        "NumKong": lambda: (numkong.astype(x, CASTS[dtype], out=viewed), out)[1],
    }
    if x.size == SMALL:
        calls["numpy"] = lambda: (np.copyto(typed, x, "unsafe"), out)[1]
    else:
        calls["torch.compile"] = formulas.compiled(lambda x: x.to(kind), x, threads=1, out=out)

    def ours(isa):
        return converter(x, FLOAT32, mine, {"dtype": dtype}, cast=True, isa=isa)

    race(bench, work, ours, calls, {"PyTorch": 2.5} if "8" in dtype else {}, "given", x.nbytes)


def histogram(bench):
    if not wanted(bench, work := f"range and histogram, 256 MiB, threads: {THREADS}"):
        return
    torch, x = formulas.torch_with(THREADS), gaussian(LARGE)
    tensor = torch.from_numpy(x)
    # Both find the range first, as we do, and have about as many bins as this data fills of ours.
    calls = {
        "torch.histc": lambda: torch.histc(tensor, 2048),
        "numpy.histogram": lambda: np.histogram(x, 2048),
    }

    def ours(isa):
        return converter(x, FLOAT32, 0, {}, threads=THREADS, isa=isa, histogram=True)

    race(bench, work, ours, calls, dict.fromkeys(calls, 5), "new", x.nbytes, exact=())


def run(bench):
    quantize(bench, "0.5 MiB", 1, 1.25)
    quantize(bench, "256 MiB", THREADS, 1.1)
    dequantize(bench)
    xnnpack(bench, "0.5 MiB", 0.9)
    xnnpack(bench, "256 MiB", 1.0)
    for dtype in CASTS:
        for size in SIZES:
            cast(bench, size, dtype)
    histogram(bench)
