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
