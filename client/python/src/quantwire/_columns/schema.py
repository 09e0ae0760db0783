"""Finds a column, and reads what its field says of it."""

import contextlib
import json
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from .._encoding import Encoding
from .._errors import ArgumentError, about
from . import vectors

ENCODING_KEY, SHAPE_KEY = b"quantwire.encoding", b"quantwire.shape"

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"

Shape = tuple[int, ...]


def find(names: Sequence[str], column: str) -> int:
    """The position of a column."""
    if (count := list(names).count(column)) != 1:
        problem = f"{count} columns are called" if count else "there is no column"
        raise ArgumentError(f"{problem} {column!r}; the columns are {', '.join(map(repr, names))}")
    return names.index(column)


def about_column(column: str) -> contextlib.AbstractContextManager[None]:
    """Names the column in the message of a bad argument."""
    return about(f"column {column!r}")


def with_spark_metadata(schema: pa.Schema) -> pa.Schema:
    """Moves encodings from where Spark writes the metadata of fields to where Arrow has it.

    Spark's record of the schema is dropped, since Spark would trust it over the converted types.
    """
    metadata = dict(schema.metadata or {})
    if (record := metadata.pop(_SPARK_SCHEMA, None)) is None:
        return schema
    try:
        ours = {
            field["name"]: {
                key.encode(): value.encode()
                for key, value in field["metadata"].items()
                if key.encode() in (ENCODING_KEY, SHAPE_KEY)
            }
            for field in json.loads(record)["fields"]
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ArgumentError(f"Spark's record of the schema is damaged: {error!r}") from None
    return pa.schema([with_metadata(f, f.type, ours.get(f.name, {})) for f in schema], metadata)


def with_metadata(field: pa.Field, kind: pa.DataType, more: dict[bytes, bytes]) -> pa.Field:
    """A field with another type, and more metadata."""
    return pa.field(field.name, kind, field.nullable, (field.metadata or {}) | more or None)


def stored_encoding(field: pa.Field) -> Encoding:
    """The encoding of a quantized column."""
    if (text := (field.metadata or {}).get(ENCODING_KEY)) is None:
        raise ArgumentError(
            f"it has no {ENCODING_KEY.decode()} metadata: it is not quantized, or a tool that "
            "rebuilt the schema dropped that"
        )
    with about(ENCODING_KEY.decode()):
        return Encoding.from_json(text)


def vector_shape(field: pa.Field, lengths: Callable[[], Iterable[int | None]]) -> Shape | None:
    """The shape of a column's vectors; None if it has none to tell by.

    `lengths` gives that of the first vector in each part, and is not called if the type tells.
    """
    if ENCODING_KEY in (field.metadata or {}):
        raise ArgumentError("it is already quantized")
    shape = vectors.fixed_shape(field.type)
    if shape is None:
        shape = next(((length,) for length in lengths() if length is not None), None)
    if shape is not None and not all(shape):
        raise ArgumentError("its first vector is empty; a missing vector must be null")
    return shape
