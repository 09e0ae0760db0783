"""How element types lie in numpy arrays. A type that is not named here is a flat array of bytes."""

import functools
import importlib
import math
import sys
from typing import Any, NamedTuple

import numpy as np

BYTE = np.dtype(np.uint8)

# The types whose arrays hold values, and so can be read without an encoding.
FLOATS = (
    *("float64", "float32", "float16", "bfloat16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
)

# The types whose codes fill whole bytes, and numpy's name for each. The others are packed.
WHOLE = {name: name for name in (*FLOATS, "int8", "uint8", "int16", "uint16", "int32")} | {
    "mxfp8_e4m3": "float8_e4m3fn",
    "mxfp8_e5m2": "float8_e5m2",
}


class Packing(NamedTuple):
    """How several codes share a byte, and the type that holds one of them alone."""

    bits: int
    unpacked: str
    high_first: bool = False


PACKINGS = {
    "int4": Packing(4, "int8"),
    "uint4": Packing(4, "uint8"),
    "int2": Packing(2, "int8"),
    "uint2": Packing(2, "uint8"),
    "float4_e2m1fn": Packing(4, "float4_e2m1fn"),
    "mxfp4": Packing(4, "float4_e2m1fn"),
    "nvfp4": Packing(4, "float4_e2m1fn"),
    "nf4": Packing(4, "uint8", high_first=True),
}
# One bit for each element, and each row along the last axis padded to whole bytes.
BIT = "bit"

NARROW_SCALES = ("float16", "bfloat16", "float8_e8m0fnu", "float8_e4m3fn")


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    """The little-endian type that numpy or ml_dtypes has by this name."""
    # Its import takes longer than all our others together, and most programs never need it.
    module = np if hasattr(np, name) else importlib.import_module("ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(getattr(module, name))
    return dtype if sys.byteorder == "little" else dtype.newbyteorder("<")


def data_type(dtype: str) -> np.dtype[Any]:
    """The type of the array that holds the codes of a tensor."""
    return numpy_type(WHOLE.get(dtype, "uint8"))


def data_shape(dtype: str, shape: tuple[int, ...], nbytes: int) -> tuple[int, ...]:
    """The shape of the array that holds the codes of a tensor; `nbytes` for a block format."""
    if dtype in WHOLE:
        return shape
    if dtype in PACKINGS:
        return (-(-math.prod(shape) * PACKINGS[dtype].bits // 8),)
    return (*shape[:-1], -(-shape[-1] // 8)) if dtype == BIT and shape else (nbytes,)
