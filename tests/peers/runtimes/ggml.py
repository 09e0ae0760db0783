"""ggml's compiled quantizers, from the folder of libraries in $GGML_LIBRARY_DIR."""

import ctypes as c
import functools
import os
from pathlib import Path

import numpy as np

# The types that always search for their scales, and all that take an importance, by their numbers.
SEARCHED = {"q2_k": 10, "q3_k": 11, "q4_k": 12, "q5_k": 13, "q6_k": 14, "iq4_nl": 20, "iq4_xs": 23}
WEIGHTED = {**SEARCHED, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7}


@functools.cache
def _library():
    library = c.CDLL(Path(os.environ["GGML_LIBRARY_DIR"], "libggml-cpu.so"))
    library.ggml_cpu_init()
    return library


def load_beside(path):
    """A library of other quantizing functions, which finds the rest of ggml in this one."""
    c.CDLL(Path(os.environ["GGML_LIBRARY_DIR"], "libggml-base.so"), c.RTLD_GLOBAL)
    return c.CDLL(path)


def _spelled(dtype):
    return dtype.replace("_k", "_K")


def _bind(function, x, out, count):
    def call():
        addresses = c.c_void_p(x.ctypes.data), c.c_void_p(out.ctypes.data)
        getattr(_library(), function)(*addresses, c.c_int64(count))
        return out

    return call


def quantizer(x, out, dtype, reference=False):
    """`reference` is the code that writes model files; the other one runs during inference."""
    return _bind(f"quantize_row_{dtype}{'_ref' if reference else ''}", x, out, x.size)


def dequantizer(blocks, out, dtype):
    return _bind(f"dequantize_row_{_spelled(dtype)}", blocks, out, out.size)


def row_bytes(dtype, columns):
    return _library().ggml_row_size(WEIGHTED[dtype], c.c_int64(columns))


def chunk_quantizer(x, dtype, importance=None, library=None):
    """What llama-quantize calls, on the rows of float32 `x`; or what that calls in `library`."""
    rows, columns = x.size // x.shape[-1], x.shape[-1]
    out = np.empty((rows, row_bytes(dtype, columns)), np.uint8)
    shape = c.c_int64(rows), c.c_int64(columns)

    def call():
        source, target = c.c_void_p(x.ctypes.data), c.c_void_p(out.ctypes.data)
        weights = None if importance is None else c.c_void_p(importance.ctypes.data)
        if library:
            getattr(library, f"quantize_{_spelled(dtype)}")(source, target, *shape, weights)
        else:
            quantize = _library().ggml_quantize_chunk
            quantize(WEIGHTED[dtype], source, target, c.c_int64(0), *shape, weights)
        return out

    return call
