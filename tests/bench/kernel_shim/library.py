"""The kernel library and the memory limit as sides of a benchmark, and the data that they use."""

import ctypes as c
import functools
import itertools
import math
import os
import timeit
import weakref

import ml_dtypes
import numpy as np
from harness import BIN_DIR, MIB, Side

THREADS = len(os.sched_getaffinity(0))
# 1% of a standard normal distribution lies further from 0.
CLIP = 2.576
LARGE = 256 * MIB // 4
SMALL = MIB // 2 // 4

_library = c.CDLL(BIN_DIR / "libkernel_bench.so")
_library.NewJob.restype = c.c_void_p
_library.RunJob.restype = c.c_char_p
_library.BytesOf.restype = c.c_int64
_library.RunsIsa.restype = c.c_bool


# The instruction sets that each row is measured on, the best first.
ISAS = os.environ.get("QUANTWIRE_ISA", "").split() or (
    [isa for isa in ("avx512", "avx2", "neon") if _library.RunsIsa(isa.encode())] or ["scalar"]
)

_FIELDS = {
    **dict.fromkeys(("axis", "block_size", "block_shape", "symmetric"), np.int64),
    "scale": np.float32,
    "zero_point": np.int32,
    **dict.fromkeys(("min", "max", "tensor_scale"), np.float32),
}


class _Array(c.Structure):
    _fields_ = (("data", c.POINTER(c.c_char)), ("size", c.c_int64))


class _Encoding(c.Structure):
    _fields_ = (("dtype", c.c_char_p), ("profile", c.c_char_p), *((n, _Array) for n in _FIELDS))


def _array(values, dtype):
    array = np.ravel(values).astype(dtype)
    return _Array((c.c_char * array.nbytes).from_buffer(array), array.size)


def _encoding(dtype="", profile="", **fields):
    arrays = {name: _array(values, _FIELDS[name]) for name, values in fields.items()}
    return _Encoding(dtype.encode(), profile.encode(), **arrays)


def _span(array):
    return c.c_void_p(array.ctypes.data), c.c_int64(array.nbytes)


def aligned(count, dtype=np.uint8):
    """An array that starts on a cache line, with its pages already touched."""
    size = count * np.dtype(dtype).itemsize
    memory = np.ones(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype)


@functools.cache
def gaussian(count, dtype="float32"):
    kind = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    x = aligned(count, kind)
    tile = np.random.default_rng(0).standard_normal(min(count, MIB), np.float32)
    x.reshape(-1, tile.size)[:] = tile.astype(kind)
    return x


def room_for(count, dtype):
    """A buffer for this many elements of a type."""
    return aligned(_library.BytesOf(dtype.encode(), c.c_int64(count)))


def converter(
    x, source, out, target, *, shape=None, threads=1, isa=ISAS[0], importance=(), **options
):
    """Our side: it plans, converts `x` into `out` and counts. With no target dtype it observes.

    The encodings are dicts. An `out` that is a number is the size of a new array for each call.
    The options are `cast` and `histogram`.
    """
    job = _library.NewJob(
        isa.encode(),
        threads,
        c.byref(_array(x.shape if shape is None else shape, np.int64)),
        c.byref(_encoding(**source)),
        c.byref(_encoding(**target)),
        c.byref(_array(importance, np.float32)),
        *(c.c_bool(options.get(name, False)) for name in ("cast", "histogram")),
        *_span(x),
    )
    job = c.c_void_p(job)
    given = None if isinstance(out, int) else _span(out)

    def call():
        result = out if given else np.empty(out, np.uint8)
        if error := _library.RunJob(job, *(given or _span(result))):
            raise RuntimeError(error.decode())
        return result

    call.input = x  # The job holds only its address.
    weakref.finalize(call, _library.DeleteJob, job)
    return Side("ours", call, prepare=lambda: _library.PrepareJob(job))


def check_equal(ours, *peers):
    """Every side must be doing the same work: their results have the same bytes."""

    def take(side):
        result = np.asarray(side.call()).reshape(-1).view(np.uint8)
        kept = result.copy()
        result[:] = 0  # The next side may be given the same buffer.
        return kept

    mine = take(ours)
    for peer in peers:
        if not np.array_equal(take(peer), mine):
            raise RuntimeError(f"{peer.name} gives other bytes than ours")


_fastest_loops = {}


def memory_limit(x, out, threads, target=None):
    """The fastest of the loops that only read `x` and write `out`.

    Each sample is the best of three finalists, so that one disturbed trial cannot lower the limit.
    """
    number = math.ceil(16 * MIB / (x.nbytes + out.nbytes))

    def seconds(choice):
        move = functools.partial(_library.MoveMemory, *choice, threads, *_span(x), *_span(out))
        return timeit.timeit(move, number=number) / number

    key = x.nbytes, out.nbytes, threads
    if key not in _fastest_loops:
        choices = itertools.product(range(_library.MemoryLoopCount()), (1, 2, 4))
        heat = sorted(choices, key=seconds)[:12]
        _fastest_loops[key] = sorted(heat, key=lambda c: min(seconds(c), seconds(c)))[:3]

    def best():
        return min(map(seconds, _fastest_loops[key]))

    return Side("memory limit", best, target, self_timed=True, yardstick=True)
