"""Quantizes a column of vectors in a Spark DataFrame.

    import quantwire.spark

    statistics = quantwire.spark.observe(client, frame, "embedding")
    encoding = client.calibrate(statistics, "int8")
    quantwire.spark.quantize(client, frame, "embedding", encoding).write.parquet(path)

Each function takes a client, which every task copies, or a function that makes one, such as
`Client.local`. The driver uses it too. This module needs the "spark" extra.
"""

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike
from pyspark import TaskContext
from pyspark.sql import DataFrame, Observation, functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from typing_extensions import Unpack

from ._client import Client, _Fields
from ._columns.coder import Coder
from ._columns.cut import Cut, Extent
from ._columns.dequantizer import Dequantizer, Reading
from ._columns.observer import Observer
from ._columns.quantizer import Quantizer, Request
from ._columns.schema import (
    ENCODING_KEY,
    SHAPE_KEY,
    Shape,
    about_column,
    find,
    output_index,
    vector_shape,
)
from ._encoding import Encoding, as_encoding
from ._errors import ArgumentError, about
from ._report import COUNTS, warn
from ._statistics import Statistics

__all__ = ["dequantize", "observe", "quantize"]

_Connect = Client | Callable[[], Client]
_Batches = Iterable[pa.RecordBatch]

# Spark has no unsigned types and no float16.
_LISTED = ("int8", "int16", "float32")
_KEYS = (ENCODING_KEY.decode(), SHAPE_KEY.decode())
# Readers may find a column by this number, so a new one cannot share it.
_ID_KEY = "parquet.field.id"


def observe(
    client: _Connect,
    frame: DataFrame,
    column: str,
    *,
    axis: int | None = None,
    block_shape: Sequence[int] | None = None,
    range_only: bool = False,
    begin: Extent = None,
    size: Extent = None,
    unit_length: bool = False,
) -> Statistics:
    """Runs a job that finds the statistics of each partition of a column, and merges them.

    `axis=1` keeps them for each dimension. The other arguments are those of `Client.observe` and
    of `quantize`.
    """
    groups = Encoding("float32", axis=axis, block_shape=block_shape)
    field = _field(frame, column)
    with about_column(column):
        if frame.isStreaming:
            raise ArgumentError(
                "a streaming DataFrame has no end; observe each batch in foreachBatch"
            )
        observer = Observer(_shape(frame, field), Cut(begin, size, unit_length), groups, range_only)
        return _observe(client, frame, column, observer)


def quantize(
    client: _Connect,
    frame: DataFrame,
    column: str,
    dtype: Encoding | DTypeLike,
    *,
    output_column: str | None = None,
    begin: Extent = None,
    size: Extent = None,
    unit_length: bool = False,
    observation: Observation | str | None = None,
    **fields: Unpack[_Fields],
) -> DataFrame:
    """A DataFrame with codes in place of a column, and their encoding in its metadata.

    Args:
        client: Does the work.
        frame: The input, whose other columns and order are kept.
        column: The name of a column of arrays, all of one length or null.
        dtype: The type of the codes, or a whole `Encoding`.
        output_column: A name under which to add the codes, and keep the vectors.
        begin: Where the slice to convert starts in each vector.
        size: Its length.
        unit_length: Bring each vector to length 1, after the slice.
        observation: Receives the totals `count`, `clipped_low`, `clipped_high`, `nan_count` and
            `overflow_count` of the first action on the result. A stream takes a name instead,
            under which its progress has them.
        **fields: Any fields of `Encoding`. With `axis=0` or blocks, each row has parameters of
            its own. Other parameters that are not given are calibrated at once, by a job,
            which a stream does not allow.
    """
    field = _field(frame, column)
    with about_column(column), _connected(client) as connected:
        request = Request(
            as_encoding(dtype, **fields), Cut(begin, size, unit_length), listed=_LISTED
        )
        whole = None if frame.isStreaming else functools.partial(_observe, client, frame, column)
        coder = Quantizer(connected, request, field.type, _shape(frame, field), whole)
    return _convert(client, frame, field, coder, output_column, observation)


def dequantize(
    client: _Connect,
    frame: DataFrame,
    column: str,
    *,
    encoding: Encoding | DTypeLike | None = None,
    shape: int | None = None,
    output_column: str | None = None,
    begin: Extent = None,
    size: Extent = None,
) -> DataFrame:
    """A DataFrame with arrays of floats in place of a quantized column.

    The arguments are those of `quantwire.arrow.dequantize`. Files that Spark did not write need
    `encoding`.
    """
    field = _field(frame, column)
    with about_column(column):
        coder = Dequantizer(Reading.of("float32", Cut(begin, size), encoding, shape), field)
        return _convert(client, frame, field, coder, output_column, None)


@contextlib.contextmanager
def _connected(client: _Connect) -> Iterator[Client]:
    """A client of its own, which can be closed without harm to the caller's."""
    with pickle.loads(pickle.dumps(client)) if isinstance(client, Client) else client() as own:
        yield own


def _about_task(column: str) -> contextlib.AbstractContextManager[None]:
    task = TaskContext.get()
    return about(f"column {column!r}, partition {task and task.partitionId()}")


def _numbered(frame: DataFrame) -> DataFrame:
    """With columns named by position: `mapInArrow` fails on a dot in a name, or a name twice."""
    return frame.toDF(*map(str, range(len(frame.columns))))


def _only(frame: DataFrame, column: str) -> DataFrame:
    return _numbered(frame).select(str(frame.columns.index(column))).toDF("vectors")


def _field(frame: DataFrame, column: str) -> pa.Field:
    field = frame.schema[find(frame.columns, column)]
    if isinstance(field.dataType, types.UserDefinedType):
        raise ArgumentError(
            f"column {column!r} has the type {field.dataType.simpleString()}, but must hold "
            "arrays, as pyspark.ml.functions.vector_to_array makes them"
        )
    metadata = {key: value for key, value in field.metadata.items() if key in _KEYS}
    return pa.field(column, to_arrow_type(field.dataType), field.nullable, metadata)


def _spark_type(kind: pa.DataType, nulls: bool) -> types.DataType:
    """As `from_arrow_type`, with `nulls` for whether the elements of its arrays may be null."""
    if pa.types.is_struct(kind):
        return types.StructType(
            [types.StructField(f.name, _spark_type(f.type, nulls)) for f in kind]
        )
    if pa.types.is_list(kind):
        return types.ArrayType(from_arrow_type(kind.value_type), nulls)
    # Spark 3.5 knows no fixed-size binary.
    return from_arrow_type(pa.binary() if pa.types.is_fixed_size_binary(kind) else kind)


def _allows_null_elements(kind: types.DataType) -> bool:
    parts = [f.dataType for f in kind] if isinstance(kind, types.StructType) else [kind]
    return all(part.containsNull for part in parts if isinstance(part, types.ArrayType))


def _shape(frame: DataFrame, field: pa.Field) -> Shape | None:
    """None for a stream, whose tasks each go by their first vector."""

    def lengths() -> list[int]:
        vectors = _only(frame, field.name).dropna()
        rows = vectors.select(functions.size("vectors")).take(1)
        return [row[0] for row in rows]

    return vector_shape(field, list if frame.isStreaming else lengths)


def _observe(client: _Connect, frame: DataFrame, column: str, observer: Observer) -> Statistics:
    def as_batch(statistics: Statistics) -> pa.RecordBatch:
        return pa.record_batch({"statistics": [pickle.dumps(statistics)]})

    def observe_partition(batches: _Batches) -> _Batches:
        with _about_task(column), _connected(client) as connected:
            yield as_batch(observer.observe(connected, (batch.column(0) for batch in batches)))

    def merge(batches: _Batches) -> _Batches:
        parts = (pickle.loads(value.as_py()) for batch in batches for value in batch.column(0))
        yield as_batch(functools.reduce(Statistics.merge, parts))

    # Histograms take megabytes each, so a task merges them and the driver receives one.
    parts = _only(frame, column).mapInArrow(observe_partition, "statistics binary")
    [row] = parts.repartition(1).mapInArrow(merge, parts.schema).collect()
    statistics: Statistics = pickle.loads(row[0])
    return statistics


def _convert(
    client: _Connect,
    frame: DataFrame,
    source: pa.Field,
    coder: Coder,
    output_column: str | None,
    observation: Observation | str | None,
) -> DataFrame:
    column, result, names = source.name, coder.field(source), frame.columns
    index, place = names.index(column), output_index(names, column, output_column)
    before = frame.schema[index]
    kind = _spark_type(result.type, _allows_null_elements(before.dataType))
    dropped = _KEYS if place == index else (*_KEYS, _ID_KEY)
    metadata = {key: value for key, value in before.metadata.items() if key not in dropped}
    metadata |= {key.decode(): value.decode() for key, value in (result.metadata or {}).items()}
    counted = () if observation is None else COUNTS

    def convert_partition(batches: _Batches) -> _Batches:
        with _about_task(column), _connected(client) as connected:
            first = 0
            for batch in batches:
                codes, tally = coder.convert(connected, batch.column(index), first)
                warn(tally.counts.warnings)
                first, arrays = first + len(batch), batch.columns
                arrays[place : place + 1] = [codes.cast(to_arrow_type(kind))]
                # The counts of a batch ride on its first row, for Spark to add up.
                for name in counted:
                    counts = np.zeros(len(batch), np.int64)
                    counts[:1] = getattr(tally.counts, name)
                    arrays.append(pa.array(counts))
                yield pa.RecordBatch.from_arrays(arrays, schema.names)

    numbered = _numbered(frame)
    fields = list(numbered.schema)
    fields[place : place + 1] = [types.StructField(str(place), kind, source.nullable, metadata)]
    schema = types.StructType(fields + [types.StructField(n, types.LongType()) for n in counted])
    converted = numbered.mapInArrow(convert_partition, schema)
    if observation is not None:
        zero = functions.lit(0)
        totals = (functions.coalesce(functions.sum(name), zero).alias(name) for name in counted)
        converted = converted.observe(observation, *totals).drop(*counted)
    return converted.toDF(*names, *[output_column] * (place == len(names)))
