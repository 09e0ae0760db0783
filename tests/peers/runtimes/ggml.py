"""ggml's compiled quantizers, from the folder of libraries in $GGML_LIBRARY_DIR."""

import ctypes as c
import functools
import os
from pathlib import Path

# The bytes of a block of 32 elements.
BLOCK_BYTES = {"q8_0": 34, "q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24}


@functools.cache
def _library():
    library = c.CDLL(Path(os.environ["GGML_LIBRARY_DIR"], "libggml-cpu.so"))
    library.ggml_cpu_init()
    return library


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
    return _bind(f"dequantize_row_{dtype}", blocks, out, out.size)
