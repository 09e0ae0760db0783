"""Turns the parts of a quantized column back into vectors."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from .._arguments import Array, as_shape
from .._client import Client
from .._dtypes import BYTE, WHOLE, data_type
from .._encoding import PARAMETERS, Encoding, as_encoding, parameters_of
from .._errors import ArgumentError
from .._names import type_name
from .._report import NOTHING
from .._statistics import granularity
from .._tensor import QuantizedTensor
from . import vectors
from .coder import ANY_WIDTH, CODES, without
from .cut import Cut, Extent
from .observer import rows_in_a_group
from .schema import ENCODING_KEY, SHAPE_KEY, Shape, is_quantized, stored_encoding, stored_shape
from .tally import Tally


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a caller wants a column dequantized.

    Attributes:
        dtype: The type of the values.
        cut: The slice of each vector to keep.
        encoding: That of the codes, in place of the metadata's.
        shape: That of a vector, likewise.
    """

    dtype: str
    cut: Cut
    encoding: Encoding | None
    shape: Shape | None

    @classmethod
    def of(cls, dtype: Any, cut: Cut, encoding: Any, shape: Extent) -> "Reading":
        """From the arguments as callers give them."""
        if (name := type_name(dtype)) not in ("float32", "float16"):
            raise ArgumentError(f"dtype is {name!r}, but must be float32 or float16")
        encoding = None if encoding is None else as_encoding(encoding)
        return cls(name, cut, encoding, None if shape is None else as_shape(shape))


class Dequantizer:
    """A `Coder` from the codes in `source` to vectors."""

    def __init__(self, reading: Reading, source: pa.Field) -> None:
        self._dtype, self._cut = reading.dtype, reading.cut
        self._warnings: tuple[str, ...] = ()
        self._encoding, self._is_whole = self._choose_encoding(source, reading.encoding)
        kinds = {CODES: source.type}
        if pa.types.is_struct(source.type):
            kinds = {field.name: field.type for field in source.type}
        self._like = kinds.get(CODES)
        known = kinds.keys() <= {CODES, *PARAMETERS} and self._like is not None
        if not (known and all(map(vectors.is_readable, kinds.values()))):
            raise ArgumentError(f"its type is {source.type}, which holds no codes")
        self._shape = reading.shape or stored_shape(source)
        if self._shape is None and isinstance(
            self._like, pa.FixedShapeTensorType | pa.FixedSizeListType
        ):
            self._shape = vectors.fixed_shape(self._like)

    def field(self, source: pa.Field) -> pa.Field:
        metadata = source.metadata or {}
        kept = {k: v for k, v in metadata.items() if k not in (ENCODING_KEY, SHAPE_KEY)}
        return pa.field(source.name, self._no_rows().type, source.nullable, kept or None)

    def convert(self, client: Client, array: pa.Array, first: int) -> tuple[pa.Array, Tally]:
        rows = vectors.Rows(array, first)
        if not len(rows.array):
            return rows.restore(self._no_rows()), Tally()
        parts = {CODES: rows.array}
        if pa.types.is_struct(array.type):
            parts = dict(zip(array.type.names, rows.array.flatten(), strict=True))
        fields = {name: rows.read(part, None) for name, part in parts.items()}
        codes = _as_stored(fields.pop(CODES), self._encoding.dtype)
        if vectors.is_binary(self._like) and self._encoding.dtype in WHOLE:
            codes = _from_bytes(codes, self._encoding.dtype)
        with client._quietly():
            self._shape = self._shape or (_width(client, codes, self._encoding.dtype),)
            if not self._is_whole:
                self._encoding = _completed(client, self._encoding, self._shape, fields)
                self._is_whole = True
            flat = {name: values.ravel() for name, values in fields.items()}
            q = QuantizedTensor(codes, self._encoding, (len(codes), *self._shape), **flat)
            values = client.dequantize(q, self._dtype, **self._cut.arguments(q.shape))
        report = client.last_report or NOTHING
        report = dataclasses.replace(report, warnings=self._warnings + report.warnings)
        return rows.restore(vectors.as_lists(values, self._like)), Tally(report)

    def _choose_encoding(self, source: pa.Field, given: Encoding | None) -> tuple[Encoding, bool]:
        """The encoding, and whether it is known to be all that the codes need."""
        if given is None or is_quantized(source):
            stored = stored_encoding(source)
            per_row = source.type.names if pa.types.is_struct(source.type) else ()
            if given is None or Encoding(**vars(stored) | vars(without(given, per_row))) == stored:
                return stored, True
            self._warnings = (
                f"column {source.name!r} is read with the encoding that was given, although its "
                "metadata holds another; leave out encoding= to use that",
            )
        return given, False

    def _no_rows(self) -> pa.Array:
        shape = self._cut.shape_after(self._shape) if self._shape else (1,)
        return vectors.as_lists(np.empty((0, *shape), self._dtype), self._like)


def _as_stored(codes: Array, dtype: str) -> Array:
    """Narrows float codes that a tool has widened, as DuckDB does float16."""
    if codes.dtype.kind != "f" or data_type(dtype).kind != "f":
        return codes
    with np.errstate(over="ignore"):
        narrow = codes.astype(data_type(dtype), copy=False)
    return narrow if narrow is codes or np.array_equal(narrow, codes, equal_nan=True) else codes


def _from_bytes(rows: Array, dtype: str) -> Array:
    """The codes in rows of bytes, each of which would otherwise pass for an integer code."""
    if rows.shape[1] % data_type(dtype).itemsize:
        raise ArgumentError(f"its rows have {rows.shape[1]} bytes, which are not whole {dtype}")
    return rows.view(data_type(dtype))


def _width(client: Client, codes: Array, dtype: str) -> int:
    """How many values a row of codes stands for."""
    if dtype in WHOLE:
        return int(codes.shape[1] // (data_type(dtype).itemsize if codes.dtype == BYTE else 1))
    sample = client.quantize(np.zeros(ANY_WIDTH, np.float32), dtype)
    return int(codes.shape[1] * ANY_WIDTH // sample.data.nbytes)


def _completed(client: Client, given: Encoding, shape: Shape, beside: dict[str, Array]) -> Encoding:
    """What quantizing with `given` would have stored in the metadata.

    Args:
        client: Says what that is.
        given: The caller's encoding, which may be what they quantized with.
        shape: That of a vector.
        beside: The parameters that some rows have with them.
    """

    def resolved(encoding: Encoding, shape: Shape) -> Encoding:
        return client.quantize(np.zeros((2, *shape), np.float32), encoding).encoding

    given = without(given, beside)
    if any(values.size > 1 for values in parameters_of(given).values()) and rows_in_a_group(
        given, shape
    ):
        raise ArgumentError("encoding has parameters for single rows, which must be in the column")
    if parameters_of(given) and not beside:
        return given
    bare = without(given, PARAMETERS)
    ungrouped = all(value is None for value in granularity(bare).values())
    if beside and ungrouped and not rows_in_a_group(resolved(bare, (ANY_WIDTH,)), shape):
        bare = as_encoding(bare, axis=0)
    found = resolved(bare, shape)
    for name, values in parameters_of(found).items():
        if name in beside and values.size != 2 * beside[name][0].size:
            raise ArgumentError(
                f"each row has {beside[name][0].size} of {name}, but encoding gives "
                f"{values.size // 2 or 1}; it needs the axis and block_size that made the codes"
            )
        # A zero point that all rows share does not depend on their values, as all else does.
        is_fixed = name == "zero_point" and values.size == 1 and beside
        if name not in beside and getattr(given, name) is None and not is_fixed:
            raise ArgumentError(
                f"the rows have no {name}, so encoding must be the whole one that made the codes, "
                "as Encoding.load or quantwire.arrow.encoding_of gives it"
            )
    return as_encoding(without(found, beside), **parameters_of(given))
