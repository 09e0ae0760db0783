"""Finds a column, and reads what its field says of it."""

import contextlib
import json
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from .._arguments import as_shape, as_text
from .._encoding import Encoding
from .._errors import ArgumentError, about
from . import vectors

ENCODING_KEY, SHAPE_KEY = b"quantwire.encoding", b"quantwire.shape"

# In a Parquet file's own metadata: before a column's name, its encoding; and what `resume` reads.
PLAIN_KEY, JOB_KEY = b"quantwire.encoding.", b"_quantwire.job"

_ID_KEY = b"PARQUET:field_id"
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


def result_metadata(schema: pa.Schema, column: str) -> dict[bytes, bytes] | None:
    """A schema's metadata, less what would be false once a result is written to `column`."""
    metadata = {
        key: value
        for key, value in (schema.metadata or {}).items()
        if not key.startswith((PLAIN_KEY, JOB_KEY))
    }
    # pandas would take the result for the type that it noted. Its record is not ours to judge.
    with contextlib.suppress(ValueError, LookupError, TypeError):
        record = json.loads(metadata[b"pandas"])
        for entry in record["columns"]:
            if entry["field_name"] == column and entry["numpy_type"] != "object":
                entry.update(numpy_type="object", pandas_type="object")
                metadata[b"pandas"] = json.dumps(record).encode()
    return metadata or None


def with_metadata(field: pa.Field, kind: pa.DataType, more: dict[bytes, bytes]) -> pa.Field:
    """A field with another type, and more metadata."""
    return pa.field(field.name, kind, field.nullable, (field.metadata or {}) | more or None)


def without_id(field: pa.Field) -> pa.Field:
    """Less the number by which Iceberg and Spark may find a column, and which only one can have."""
    metadata = {key: value for key, value in (field.metadata or {}).items() if key != _ID_KEY}
    return pa.field(field.name, field.type, field.nullable, metadata or None)


def stored_encoding(field: pa.Field) -> Encoding:
    """The encoding of a quantized column."""
    if (text := (field.metadata or {}).get(ENCODING_KEY)) is None:
        raise ArgumentError(
            f"it has no {ENCODING_KEY.decode()} metadata: it is not quantized, or a tool that "
            "rebuilt the schema dropped that. Give dequantize the encoding= that made the codes; "
            "quantwire.arrow.encoding_of finds it in the schema of the first file or table"
        )
    with about(ENCODING_KEY.decode()):
        return Encoding.from_json(text)


def stored_shape(field: pa.Field) -> Shape | None:
    """The shape of the vectors that a quantized column holds, if its field says."""
    if (text := (field.metadata or {}).get(SHAPE_KEY)) is None:
        return None
    try:
        return as_shape(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"{SHAPE_KEY.decode()} is damaged: {error}") from None


def is_quantized(field: pa.Field) -> bool:
    """Whether a field has an encoding."""
    return ENCODING_KEY in (field.metadata or {})


def output_index(names: Sequence[str], column: str, output_column: str | None) -> int:
    """Where a result goes: in the place of its column, or under a new name after the last."""
    if output_column is None or as_text(output_column, "output_column") == column:
        return find(names, column)
    if output_column in names:
        raise ArgumentError(f"output_column is {output_column!r}, but that column exists already")
    return len(names)


def vector_shape(field: pa.Field, lengths: Callable[[], Iterable[int | None]]) -> Shape | None:
    """The shape of a column's vectors; None if it has none to tell by.

    `lengths` gives that of the first vector in each part, and is not called if the type tells.
    """
    if is_quantized(field):
        raise ArgumentError("it is already quantized")
    shape = vectors.fixed_shape(field.type)
    if shape is None:
        shape = next(((length,) for length in lengths() if length is not None), None)
    if shape is not None and not all(shape):
        raise ArgumentError("its first vector is empty; a missing vector must be null")
    return shape
