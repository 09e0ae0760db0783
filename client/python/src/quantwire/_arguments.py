"""Turns what callers pass into what a backend can take. The kernels judge the values."""

import numbers
import operator
import reprlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import FLOATS, numpy_type
from ._errors import ArgumentError
from ._names import type_name

Array = NDArray[Any]

# One of these comes out otherwise under each other rounding mode, and where subnormals are flushed.
_PROBE = np.array([1 + 2.0**-30, 1 - 2.0**-30, 2.0**-149])
_PROBE_ROUNDED = np.array([0x3F80_0000, 0x3F80_0000, 1], "<u4").tobytes()


def as_array(value: Any, field: str) -> Array:
    """An array of real numbers, which shares memory with `value` if that has any."""
    try:
        array = value if type(value) is np.ndarray else _to_numpy(value)
        if array.dtype.kind == "O":
            array = _unboxed(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{field} cannot be read as an array: {error}") from error
    if array.dtype.kind not in "fiub" and not np.can_cast(array.dtype, np.float32):
        raise ArgumentError(f"{field} has dtype {array.dtype}, but must hold real numbers")
    return array


def _to_numpy(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = value.detach().resolve_neg()
        if (name := type_name(value.dtype)) not in FLOATS:
            return np.asarray(value.numpy())
        dtype = numpy_type(name)
        # torch hands numpy no bfloat16 or float8, but does hand it integers of their width.
        bits = value.view(getattr(torch, f"int{8 * dtype.itemsize}"))
        return np.asarray(bits.numpy()).view(dtype)
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise ValueError("it has masked elements; choose their value with .filled()")
    return np.asarray(value)


def _unboxed(array: Array) -> Array:
    """An array of numbers or of equal vectors, as pandas and Polars give, as one plain array."""
    try:
        plain = np.array(array.tolist())
    except ValueError:
        first = np.shape(array.flat[0])
        for row, vector in enumerate(array.flat):
            if np.shape(vector) != first:
                found = "is None" if vector is None else f"has shape {list(np.shape(vector))}"
                raise ValueError(f"row {row} {found}, but row 0 has shape {list(first)}") from None
        raise
    return _unboxed(plain) if plain.dtype.kind == "O" and plain.ndim > array.ndim else plain


def as_float32(array: Array) -> Array:
    """A new array of the nearest values, even if the process flushes or rounds in another way."""
    with np.errstate(all="ignore"):
        if array.dtype.type is np.float32 or _PROBE.astype("<f4").tobytes() == _PROBE_ROUNDED:
            return array.astype("<f4", order="C")
        # The same, on the bits of the wider type.
        wide = array.astype(np.float64, order="C").reshape(-1)
        bits = np.abs(wide).view(np.int64)
        exponent = np.maximum((bits >> 52) - (1023 - 127), -24)
        shift = 29 + np.maximum(1 - exponent, 0)
        digits = bits & ((1 << 52) - 1) | 1 << 52
        digits = (digits + (1 << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift
        result = np.minimum((np.maximum(exponent - 1, 0) << 23) + digits, 0x7F80_0000)
        result[np.isnan(wide)] = 0x7FC0_0000
        result[np.signbit(wide)] |= 1 << 31
        return np.asarray(result, "<u4").view("<f4").reshape(array.shape)


def as_integers(value: Any, dtype: np.dtype[Any], field: str) -> Array:
    """`value` as a new array of an integer type, if that changes none of its numbers."""
    array = as_array(value, field)
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype, order="C")
    if (changed := result != array).any():
        limits = np.iinfo(dtype)
        raise ArgumentError(
            f"{field} holds {array[changed].flat[0]}, "
            f"but must hold integers from {limits.min} to {limits.max}"
        )
    return result


def as_int(value: Any, field: str, bits: int = 64) -> int:
    """A signed integer of at most `bits` bits."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{field} is {reprlib.repr(value)}, but must be an integer") from None
    if isinstance(value, bool) or not -(1 << (bits - 1)) <= number < 1 << (bits - 1):
        raise ArgumentError(f"{field} is {value}, but must be an integer of {bits} bits")
    return number


def as_ints(values: Any, field: str, bits: int = 64) -> tuple[int, ...]:
    """A sequence of such integers. One alone counts as a sequence, as in numpy's shapes."""
    values = values if np.iterable(values) else (values,)
    return tuple(as_int(value, f"{field}[{i}]", bits) for i, value in enumerate(values))


def as_shape(values: Any, field: str = "shape") -> tuple[int, ...]:
    """The lengths of a tensor's axes."""
    shape = as_ints(values, field)
    if any(length < 0 for length in shape):
        raise ArgumentError(f"{field} is {list(shape)}, but no length may be negative")
    return shape


def as_float(value: Any, field: str) -> float:
    """A real number."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise ArgumentError(f"{field} is {reprlib.repr(value)}, but must be a number")
    return float(value)


def as_bool(value: Any, field: str) -> bool:
    """True or False, and nothing that merely converts to one."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{field} is {reprlib.repr(value)}, but must be true or false")
    return bool(value)


def as_text(value: Any, field: str) -> str:
    """A string that UTF-8 can hold."""
    if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
        raise ArgumentError(f"{field} is {reprlib.repr(value)}, but must be a string of characters")
    return value
