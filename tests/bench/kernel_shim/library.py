"""The kernel library and the memory limit as sides of a benchmark, and the data that they use."""

import ctypes as c
import functools
import itertools
import math
import os
import timeit
import weakref

import numpy as np
from harness import BIN_DIR, MIB, Side

THREADS = len(os.sched_getaffinity(0))
# The instruction set of the rows that do not force one.
ISA = os.environ.get("QUANTWIRE_ISA", "auto")
# 1% of a standard normal distribution lies further from 0.
CLIP = 2.576
LARGE = 256 * MIB // 4
SMALL = MIB // 2 // 4

_library = c.CDLL(BIN_DIR / "libkernel_bench.so")
_library.NewJob.restype = c.c_void_p
_library.RunJob.restype = c.c_char_p
_library.RunsIsa.restype = c.c_bool


class _Encoding(c.Structure):
    _fields_ = (
        ("dtype", c.c_char_p),
        ("profile", c.c_char_p),
        ("axis", c.POINTER(c.c_int64)),
        ("block_size", c.POINTER(c.c_int64)),
        ("scale", c.POINTER(c.c_float)),
        ("zero_point", c.POINTER(c.c_int32)),
        ("max", c.POINTER(c.c_float)),
        ("maximums", c.c_int64),
        ("scales", c.c_int64),
        ("zero_points", c.c_int64),
    )


def _encoding(dtype="", profile="", axis=None, block_size=None, scale=(), zero_point=(), max=()):
    scale, zero_point = np.ravel(scale).astype(np.float32), np.ravel(zero_point).astype(np.int32)
    return _Encoding(
        dtype.encode(),
        profile.encode(),
        None if axis is None else c.pointer(c.c_int64(axis)),
        None if block_size is None else c.pointer(c.c_int64(block_size)),
        np.ctypeslib.as_ctypes(scale),
        np.ctypeslib.as_ctypes(zero_point),
        np.ctypeslib.as_ctypes(np.array(max, np.float32)),
        len(max),
        scale.size,
        zero_point.size,
    )


def _span(array):
    return c.c_void_p(array.ctypes.data), c.c_int64(array.nbytes)


def runs_isa(isa):
    return _library.RunsIsa(isa.encode())


def aligned(count, dtype=np.uint8):
    """An array that starts on a cache line, with its pages already touched."""
    size = count * np.dtype(dtype).itemsize
    memory = np.ones(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype)


@functools.cache
def gaussian(count):
    x = aligned(count, np.float32)
    tile = np.random.default_rng(0).standard_normal(min(count, MIB), np.float32)
    x.reshape(-1, tile.size)[:] = tile
    return x


def converter(
    x, source, out, target, *, shape=None, threads=1, isa=ISA, cast=False, histogram=False
):
    """A call that plans, converts `x` into `out` and counts. With no target dtype it observes.

    The encodings are dicts of dtype, profile, axis, block_size, scale, zero_point and max, for a
    range from -max to max.
    """
    shape = x.shape if shape is None else shape
    job = _library.NewJob(
        isa.encode(),
        threads,
        (c.c_int64 * len(shape))(*shape),
        len(shape),
        c.byref(_encoding(**source)),
        c.byref(_encoding(**target)),
        c.c_bool(cast),
        c.c_bool(histogram),
        *_span(x),
        *_span(out),
    )
    job = c.c_void_p(job)
    seconds = c.c_double()

    def call():
        if error := _library.RunJob(job, c.byref(seconds)):
            raise RuntimeError(error.decode())
        return out

    call.seconds = seconds
    call.input = x  # The job holds only its address.
    weakref.finalize(call, _library.DeleteJob, job)
    return call


def timed(call):
    """A converter as our side, without the copy of its scales that each run starts with."""

    def seconds():
        call()
        return call.seconds.value

    call()
    return Side("ours", seconds, self_timed=True)


_fastest_loops = {}


def memory_limit(x, out, threads, target=None):
    """The fastest of the loops that only read `x` and write `out`."""

    def loop(choice):
        return lambda: _library.MoveMemory(*choice, threads, *_span(x), *_span(out))

    def seconds(choice, repeat):
        number = math.ceil(16 * MIB / (x.nbytes + out.nbytes))
        return min(timeit.repeat(loop(choice), number=number, repeat=repeat))

    key = x.nbytes, out.nbytes, threads
    if key not in _fastest_loops:
        choices = itertools.product(range(_library.MemoryLoopCount()), (1, 2, 4))
        finalists = sorted(choices, key=lambda choice: seconds(choice, 1))[:4]
        _fastest_loops[key] = min(finalists, key=lambda choice: seconds(choice, 3))
    return Side("memory limit", loop(_fastest_loops[key]), target)
