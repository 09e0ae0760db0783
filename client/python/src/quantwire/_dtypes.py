"""How the server's element types lie in numpy arrays."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ._errors import ArgumentError

BYTE = np.dtype(np.uint8)

# The types whose arrays hold values, and so can be read without an encoding.
FLOATS: dict[str, np.dtype[Any]] = {
    "float64": np.dtype("<f8"),
    "float32": np.dtype("<f4"),
    "float16": np.dtype("<f2"),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float8_e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8_e4m3fnuz": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "float8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "float8_e5m2fnuz": np.dtype(ml_dtypes.float8_e5m2fnuz),
}

# The types whose codes fill whole bytes. Arrays of every other type are packed bytes.
WHOLE: dict[str, np.dtype[Any]] = {
    **FLOATS,
    "int8": np.dtype("i1"),
    "uint8": BYTE,
    "int16": np.dtype("<i2"),
    "uint16": np.dtype("<u2"),
    "int32": np.dtype("<i4"),
    "mxfp8_e4m3": FLOATS["float8_e4m3fn"],
    "mxfp8_e5m2": FLOATS["float8_e5m2"],
}


class Packing(NamedTuple):
    """How several codes share a byte, and the type that holds one of them alone."""

    bits: int
    unpacked: type
    high_first: bool = False


PACKINGS = {
    "int4": Packing(4, np.int8),
    "uint4": Packing(4, np.uint8),
    "int2": Packing(2, np.int8),
    "uint2": Packing(2, np.uint8),
    "float4_e2m1fn": Packing(4, ml_dtypes.float4_e2m1fn),
    "mxfp4": Packing(4, ml_dtypes.float4_e2m1fn),
    "nf4": Packing(4, np.uint8, high_first=True),
}
# One bit for each element, and each row along the last axis padded to whole bytes.
BIT = "bit"

# The types that fix their own groups, and the elements in one.
FIXED_BLOCKS = {"mxfp4": 32, "mxfp8_e4m3": 32, "mxfp8_e5m2": 32, "nf4": 64}

NARROW_SCALES: dict[str | None, np.dtype[Any]] = {
    "float16": FLOATS["float16"],
    "bfloat16": FLOATS["bfloat16"],
    "float8_e8m0fnu": np.dtype(ml_dtypes.float8_e8m0fnu),
}


def data_shape(dtype: str, shape: tuple[int, ...], nbytes: int) -> tuple[int, ...]:
    """The shape of the array that holds the codes of a tensor."""
    if dtype in WHOLE:
        return shape
    return (*shape[:-1], -(-shape[-1] // 8)) if dtype == BIT and shape else (nbytes,)


def type_name(dtype: Any, field: str = "dtype") -> str:
    """The name of a type given by name, or as numpy or torch has it."""
    if isinstance(dtype, str):
        return dtype
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        return str(np.dtype(dtype).name)
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    raise ArgumentError(f'{field} is {dtype!r}, but must name a type, such as "int8"')
