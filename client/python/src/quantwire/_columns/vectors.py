"""Moves the rows of an Arrow array to and from a numpy array that has one for each."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._arguments import Array
from .._dtypes import BYTE
from .._errors import ArgumentError

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def fixed_shape(kind: pa.DataType) -> tuple[int, ...] | None:
    """The shape of a row, where its type fixes one. Refuses a type that holds no vectors."""
    if isinstance(kind, pa.FixedShapeTensorType):
        if (order := kind.permutation) and order != sorted(order):
            raise ArgumentError(f"its tensors have the permutation {order}, but must be row-major")
        fixed_shape(kind.storage_type)
        return tuple(kind.shape)
    if not isinstance(kind, _LISTS) or not _is_number(kind.value_type):
        raise ArgumentError(
            f"its type is {kind}, but must be a list, large list, fixed-size list or "
            "fixed-shape tensor of numbers"
        )
    return (kind.list_size,) if isinstance(kind, pa.FixedSizeListType) else None


def is_readable(kind: pa.DataType) -> bool:
    """Whether `Rows.read` takes an array of this type."""
    if isinstance(kind, (*_LISTS, pa.FixedShapeTensorType)):
        return _is_number(kind.value_type)
    return is_binary(kind) or _is_number(kind)


def is_binary(kind: pa.DataType) -> bool:
    """Whether `Rows.read` gives bytes for this type."""
    varying = (pa.binary(), pa.large_binary(), pa.binary_view())
    return kind in varying or isinstance(kind, pa.FixedSizeBinaryType)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def first_length(array: pa.Array) -> int | None:
    """The length of the first list that is not null."""
    lengths = pc.list_value_length(array).drop_null()
    return int(lengths[0].as_py()) if len(lengths) else None


class Rows:
    """The rows of an array that are not null.

    Args:
        array: Any part of a column.
        first: The number of its first row in that column, for messages.
    """

    def __init__(self, array: pa.Array, first: int) -> None:
        self._first = first
        self._valid: Array | None = None
        self.array = _without_views(array)
        if array.null_count:
            self._valid = array.is_valid().to_numpy(zero_copy_only=False)
            self.array = self.array.filter(self._valid)

    def read(self, part: pa.Array, shape: tuple[int, ...] | None) -> Array:
        """`self.array` or one of its fields as numbers, without a copy where they lie in order.

        Each row must have `shape`, or with None the length of the first. Binary rows give bytes.
        """
        part = part.storage if isinstance(part, pa.ExtensionArray) else part
        if part.null_count:
            raise self._fault(_first_true(part.is_null()), "has a null field")
        if _is_number(part.type):
            return np.asarray(part.to_numpy())
        listed = isinstance(part.type, _LISTS)
        lengths = (pc.list_value_length if listed else pc.binary_length)(part).to_numpy()
        shape = (int(lengths[0]),) if shape is None else shape
        if (wrong := np.flatnonzero(lengths != (width := math.prod(shape)))).size:
            length = lengths[wrong[0]]
            raise self._fault(wrong[0], f"has length {length}, but the column's rows have {width}")
        if not listed:
            part = part.cast(pa.binary(width))
            values = np.frombuffer(part.buffers()[1], BYTE, len(part) * width, part.offset * width)
            return values.reshape(len(part), *shape)
        if (flat := part.flatten()).null_count:
            index, place = divmod(_first_true(flat.is_null()), width)
            raise self._fault(index, f"has a null at position {place}, but needs a number there")
        return np.asarray(flat.to_numpy()).reshape(len(part), *shape)

    def restore(self, result: pa.Array) -> pa.Array:
        """Puts the null rows back among the results of the others."""
        if self._valid is None:
            return result
        return result.take(pa.array(np.cumsum(self._valid) - 1, mask=~self._valid))

    def _fault(self, index: Any, problem: str) -> ArgumentError:
        row = index if self._valid is None else np.flatnonzero(self._valid)[index]
        return ArgumentError(f"row {self._first + row} {problem}")


def _without_views(array: pa.Array) -> pa.Array:
    """Polars gives binary values as views, which pyarrow can neither filter nor measure."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(plain(field.type)) for field in kind])
        return pa.large_binary() if kind == pa.binary_view() else kind

    return array if (kind := plain(array.type)) == array.type else array.cast(kind)


def _first_true(flags: pa.Array) -> int:
    return int(pc.index(flags, True).as_py())


def as_lists(values: Array, like: pa.DataType) -> pa.Array:
    """A vector for each row, in the kind of list that `like` is, or else in the plainest."""
    flat, shape = pa.array(values.ravel()), values.shape[1:]
    width = math.prod(shape)
    if isinstance(like, pa.FixedSizeListType):
        return pa.FixedSizeListArray.from_arrays(flat, width)
    if isinstance(like, pa.FixedShapeTensorType) or len(shape) > 1:
        names = getattr(like, "dim_names", None)
        storage = pa.FixedSizeListArray.from_arrays(flat, width)
        return pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(flat.type, shape, names), storage
        )
    lists = pa.LargeListArray if isinstance(like, pa.LargeListType) else pa.ListArray
    return lists.from_arrays(np.arange(len(values) + 1) * width, flat)


def as_binary(rows: Array) -> pa.Array:
    """A fixed-size binary value for each row of a matrix of bytes."""
    return pa.Array.from_buffers(pa.binary(rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])
