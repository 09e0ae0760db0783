"""Turns the parts of a column into codes, and back."""

import dataclasses
import json
import math
from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from .._arguments import Array, as_shape
from .._client import Client
from .._dtypes import BYTE, PACKINGS
from .._encoding import PARAMETERS, Encoding, as_encoding, parameters_of
from .._errors import ArgumentError, about
from .._names import type_name
from .._report import NOTHING, Report
from .._statistics import Statistics
from .._tensor import QuantizedTensor
from . import vectors
from .observer import Observer, rows_in_a_group
from .schema import ENCODING_KEY, SHAPE_KEY, Shape, stored_encoding, with_metadata

# The types whose codes are lists of numbers. All others are binary.
ARROW_TYPES = ("int8", "uint8", "int16", "uint16", "float16", "float32")

_CODES = "codes"
# A width that the blocks of every type divide.
_ANY_WIDTH = 256


class Coder(Protocol):
    """Converts the parts of one column into parts of `field`. It can be pickled."""

    def field(self, source: pa.Field) -> pa.Field:
        """The field that takes the place of `source`."""

    def convert(self, client: Client, array: pa.Array, first: int) -> tuple[pa.Array, Report]:
        """The result for the rows from `first` on."""


class Quantizer:
    """A `Coder` from vectors to codes.

    Args:
        client: Checks the encoding, and calibrates it where it needs that.
        target: The encoding that the caller asked for.
        kind: The column's type.
        shape: As `vector_shape` gives it.
        observe: Finds the statistics of the whole column with an observer.
        listed: The types whose codes are lists of numbers.
    """

    def __init__(
        self,
        client: Client,
        target: Encoding,
        kind: pa.DataType,
        shape: Shape | None,
        observe: Callable[[Observer], Statistics],
        listed: Collection[str] = ARROW_TYPES,
    ) -> None:
        self._shape = shape or _stand_in_shape(target)
        self._listed = target.dtype in listed
        _check_rows_are_apart(target, target, self._shape)
        # The kernels say on two rows what they will make of any number.
        sample = np.zeros((2, *self._shape), kind.value_type.to_pandas_dtype())
        with about(f"with vectors of shape {list(self._shape)}"):
            q = _quantize(client, sample, target)
        _check_rows_are_apart(target, q.encoding, self._shape)
        _check_rows_fill_units(q.encoding, math.prod(self._shape))
        if q.encoding.tensor_scale is not None and target.tensor_scale is None:
            # It is the whole column's, while the blocks' scales are each row's own.
            whole = Encoding(target.dtype, profile=target.profile)
            whole = client.calibrate(observe(Observer(shape, whole, range_only=True)), whole)
            target = as_encoding(target, tensor_scale=whole.tensor_scale)
            q = _quantize(client, sample, target)
        computed = parameters_of(q.encoding).keys() - parameters_of(target).keys()
        self._per_row: dict[str, Shape] = {}
        self._warnings: tuple[str, ...] = ()
        if rows_in_a_group(q.encoding, self._shape):
            self._per_row = {
                name: _row_shape(values)
                for name, values in parameters_of(q.encoding).items()
                if name in computed and values.size > 1
            }
        elif computed:
            statistics = observe(Observer(shape, target, range_only=True))
            if statistics.count == sample[0].size:
                # Calibrating has no report, so ask what one call would say of a single row.
                self._warnings = (_quantize(client, sample[:1], target).report or NOTHING).warnings
            target = client.calibrate(statistics, target, scale_dtype=q.encoding.scale_dtype)
            q = _quantize(client, sample, target)
        # A profile may take this from the values' type, which may differ from file to file.
        self._target = as_encoding(target, scale_dtype=q.encoding.scale_dtype)
        self._no_rows = {name: part[:0] for name, part in self._parts(q).items()}
        kept = {k: v for k, v in vars(q.encoding).items() if k not in self._per_row}
        self._metadata = {ENCODING_KEY: Encoding(**kept).to_json().encode()}
        if shape is not None:
            self._metadata[SHAPE_KEY] = json.dumps(shape).encode()

    def field(self, source: pa.Field) -> pa.Field:
        vectors.fixed_shape(source.type)
        return with_metadata(source, self._array(self._no_rows, source.type).type, self._metadata)

    def convert(self, client: Client, array: pa.Array, first: int) -> tuple[pa.Array, Report]:
        rows, parts, report = vectors.Rows(array, first), self._no_rows, NOTHING
        if len(rows.array):
            q = _quantize(client, rows.read(rows.array, self._shape), self._target)
            parts, report = self._parts(q), q.report or NOTHING
            report = dataclasses.replace(report, warnings=self._warnings + report.warnings)
        return rows.restore(self._array(parts, array.type)), report

    def _parts(self, q: QuantizedTensor) -> dict[str, Array]:
        count = q.shape[0]
        codes = q.data if self._listed else q.data.view(BYTE).reshape(count, -1)
        return {_CODES: codes} | {
            name: getattr(q.encoding, name).reshape(count, *shape)
            for name, shape in self._per_row.items()
        }

    def _array(self, parts: dict[str, Array], like: pa.DataType) -> pa.Array:
        codes, *parameters = parts.values()
        array = vectors.as_lists(codes, like) if self._listed else vectors.as_binary(codes)
        if not parameters:
            return array
        beside = (pa.array(p) if p.ndim == 1 else vectors.as_lists(p, None) for p in parameters)
        return pa.StructArray.from_arrays([array, *beside], list(parts))


def _quantize(client: Client, values: Array, target: Encoding) -> QuantizedTensor:
    with client._quietly():
        return client.quantize(values, target)


def _stand_in_shape(target: Encoding) -> Shape:
    """A shape that suits the encoding, to find the type of a column that has no vector."""
    longest = max((values.size for values in parameters_of(target).values()), default=1)
    return (longest if target.axis in (1, -1) and longest > 1 else _ANY_WIDTH,)


def _row_shape(values: Array) -> Shape:
    """How one row's share of the sample's parameters is stored: as a number, or as a list."""
    return () if values.size == 2 else (values.size // 2,)


def _check_rows_are_apart(target: Encoding, groups: Encoding, shape: Shape) -> None:
    """Refuses an encoding under which a row's codes would depend on its place in a batch."""
    rows = rows_in_a_group(groups, shape)
    if rows > 1 or (rows and any(values.size > 1 for values in parameters_of(target).values())):
        raise ArgumentError(
            "a column has one encoding for all its rows, or parameters computed for each row; "
            "these groups have neither"
        )


def _check_rows_fill_units(encoding: Encoding, width: int) -> None:
    """Refuses a width at which two rows would share a byte or a block."""
    unit = 8 // PACKINGS[encoding.dtype].bits if encoding.dtype in PACKINGS else 1
    if encoding.block_size and encoding.axis is None:
        unit = encoding.block_size
    if width % unit:
        raise ArgumentError(
            f"its vectors have {width} values, but {encoding.dtype} needs a multiple of {unit}"
        )


class Dequantizer:
    """A `Coder` from the codes in `source` to vectors of `dtype`."""

    def __init__(self, source: pa.Field, dtype: DTypeLike) -> None:
        self._dtype = type_name(dtype)
        if self._dtype not in ("float32", "float16"):
            raise ArgumentError(f"dtype is {self._dtype!r}, but must be float32 or float16")
        self._encoding = stored_encoding(source)
        self._shape: Shape | None = None
        if (text := source.metadata.get(SHAPE_KEY)) is not None:
            try:
                self._shape = as_shape(json.loads(text))
            except (ValueError, RecursionError) as error:
                raise ArgumentError(f"{SHAPE_KEY.decode()} is damaged: {error}") from None
        kinds = {_CODES: source.type}
        if pa.types.is_struct(source.type):
            kinds = {field.name: field.type for field in source.type}
        self._like = kinds.get(_CODES)
        known = kinds.keys() <= {_CODES, *PARAMETERS} and self._like is not None
        if not (known and all(map(vectors.is_readable, kinds.values()))):
            raise ArgumentError(f"its type is {source.type}, which holds no codes")

    def field(self, source: pa.Field) -> pa.Field:
        kept = {k: v for k, v in source.metadata.items() if k not in (ENCODING_KEY, SHAPE_KEY)}
        return pa.field(source.name, self._no_rows().type, source.nullable, kept or None)

    def convert(self, client: Client, array: pa.Array, first: int) -> tuple[pa.Array, Report]:
        rows = vectors.Rows(array, first)
        if not len(rows.array):
            return rows.restore(self._no_rows()), NOTHING
        if self._shape is None:
            raise ArgumentError(f"it has codes, but no {SHAPE_KEY.decode()} metadata")
        parts = {_CODES: rows.array}
        if pa.types.is_struct(array.type):
            parts = dict(zip(array.type.names, rows.array.flatten(), strict=True))
        fields = {name: rows.read(part, None) for name, part in parts.items()}
        codes, shape = fields.pop(_CODES), (len(rows.array), *self._shape)
        flat = {name: values.ravel() for name, values in fields.items()}
        q = QuantizedTensor(codes, self._encoding, shape, **flat)
        with client._quietly():
            values = vectors.as_lists(client.dequantize(q, self._dtype), self._like)
        return rows.restore(values), client.last_report or NOTHING

    def _no_rows(self) -> pa.Array:
        return vectors.as_lists(np.empty((0, *(self._shape or (1,))), self._dtype), self._like)
