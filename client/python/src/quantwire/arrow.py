"""Quantizes a column of vectors in Arrow data, or in Parquet files on a disk or in a store.

    import quantwire.arrow

    statistics = quantwire.arrow.observe(client, "in.parquet", "embedding")
    encoding = client.calibrate(statistics, "int8")
    quantwire.arrow.quantize_parquet(client, "in.parquet", "out.parquet", "embedding", encoding)

A column is read as a tensor whose axis 0 counts its rows. Every function takes as its data a table,
a batch, a `Dataset`, anything with `__arrow_c_stream__`, the path or URL of a Parquet file or
folder, or a list of files. This module needs the "arrow" extra.
"""

import functools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from numpy.typing import DTypeLike
from typing_extensions import Unpack

from ._arguments import as_bool
from ._client import Client, _Fields
from ._columns.column import Column
from ._columns.conversion import Conversion
from ._columns.cut import Cut, Extent
from ._columns.dequantizer import Dequantizer, Reading
from ._columns.job import Job
from ._columns.observer import Observer
from ._columns.parts import Stream
from ._columns.places import locate, one_for_each
from ._columns.quantizer import Quantizer, Request
from ._columns.schema import (
    about_column,
    find,
    output_index,
    stored_encoding,
    vector_shape,
    with_spark_metadata,
)
from ._columns.sources import open_source
from ._encoding import Encoding, as_encoding
from ._paths import FilePath
from ._report import Report
from ._statistics import Statistics

__all__ = [
    "dequantize",
    "dequantize_parquet",
    "encoding_of",
    "observe",
    "quantize",
    "quantize_parquet",
]


def observe(
    client: Client,
    data: Any,
    column: str,
    *,
    axis: int | None = None,
    block_shape: Sequence[int] | None = None,
    range_only: bool = False,
    begin: Extent = None,
    size: Extent = None,
    unit_length: bool = False,
    filesystem: Any = None,
) -> Statistics:
    """The statistics of a column.

    `axis=1` keeps them for each dimension. The other arguments are those of `Client.observe` and
    of `quantize`.
    """
    groups, cut = (
        Encoding("float32", axis=axis, block_shape=block_shape),
        Cut(begin, size, unit_length),
    )
    found = Column(open_source(data, filesystem, "data"), column)
    with about_column(column):
        if isinstance(found.source.parts[0], Stream):
            # As in `_quantizer`.
            Observer(vector_shape(found.field, list) or (1,), cut, groups, range_only)
        return found.observe(client, Observer(found.shape(), cut, groups, range_only))


def quantize(
    client: Client,
    table: Any,
    column: str,
    dtype: Encoding | DTypeLike,
    *,
    output_column: str | None = None,
    begin: Extent = None,
    size: Extent = None,
    unit_length: bool = False,
    measure_error: bool = False,
    filesystem: Any = None,
    **fields: Unpack[_Fields],
) -> pa.Table | pa.RecordBatch | pa.RecordBatchReader:
    """The data with codes in place of a column. `client.last_report` has the counts.

    A batch gives a batch, and a table or a pandas or Polars DataFrame a table. All else gives a
    reader, which converts as it is read, and at its end sets the `last_report` of that thread.

    Args:
        client: Does the work.
        table: The input, whose other columns and order are kept.
        column: The name of a column of lists or tensors, all of one shape or null.
        dtype: The type of the codes, or a whole `Encoding`.
        output_column: A name under which to add the codes, and keep the vectors.
        begin: Where the slice to convert starts in each vector, or on each axis of a tensor.
        size: Its length, likewise.
        unit_length: Bring each vector to length 1, after the slice.
        measure_error: Add `error` to the report.
        filesystem: One of pyarrow or fsspec, in which paths are read.
        **fields: Any fields of `Encoding`. With `axis=0` or blocks, each row has parameters of
            its own. Other parameters that are not given are calibrated on the whole column, which
            a stream or a lone batch does not allow.
    """
    found = _column(table, filesystem, "the data", column, output_column)
    with about_column(column):
        request = _request(dtype, fields, Cut(begin, size, unit_length), measure_error)
        coder = _quantizer(client, found, request, isinstance(table, pa.RecordBatch), None)
        return Conversion(client, found, output_column, lambda _: coder).result(table)


def dequantize(
    client: Client,
    table: Any,
    column: str,
    dtype: DTypeLike = "float32",
    *,
    encoding: Encoding | DTypeLike | None = None,
    shape: Extent = None,
    output_column: str | None = None,
    begin: Extent = None,
    size: Extent = None,
    filesystem: Any = None,
) -> pa.Table | pa.RecordBatch | pa.RecordBatchReader:
    """The data with vectors in place of a quantized column, in the form that `quantize` gives.

    Args:
        client: Does the work.
        table: The input. In a `Dataset` or a folder, each file is read by its own encoding.
        column: The name of a column of codes.
        dtype: float32 or float16.
        encoding: That of the codes, where a tool has dropped the column's metadata. If each row
            has one scale with it, the name of the codes' type is enough.
        shape: That of a vector, likewise. The codes tell it, unless rows have several axes or are
            bits that do not fill their last byte.
        output_column: As for `quantize`.
        begin: Likewise.
        size: Likewise.
        filesystem: Likewise.
    """
    found = _column(table, filesystem, "the data", column, output_column)
    with about_column(column):
        reading = Reading.of(dtype, Cut(begin, size), encoding, shape)
        coder_of = functools.partial(Dequantizer, reading)
        return Conversion(client, found, output_column, coder_of).result(table)


def quantize_parquet(
    client: Client,
    source: Any,
    destination: FilePath,
    column: str,
    dtype: Encoding | DTypeLike,
    *,
    output_column: str | None = None,
    begin: Extent = None,
    size: Extent = None,
    unit_length: bool = False,
    measure_error: bool = False,
    compression: str | None = "snappy",
    resume: bool = False,
    filesystem: Any = None,
    **fields: Unpack[_Fields],
) -> Report:
    """As `quantize`, into Parquet, in fixed memory.

    A folder or a list of files gives a folder, and other data one file. No file appears before it
    is whole. Parameters that need calibrating cost a first pass over the column. It warns if a file
    beside the destination holds the column under another encoding.

    Args:
        destination: A path or URL that does not exist.
        compression: "snappy", "zstd", "gzip", "brotli", "lz4" or "none".
        resume: Keep the files that this job finished before, and their encoding.
        filesystem: One for both paths, or a pair, in which None leaves a path as it is.
    """
    reading, writing = one_for_each(filesystem)
    place = locate(destination, writing, "destination")
    found = _column(source, reading, "source", column, output_column)
    with about_column(column):
        request = _request(dtype, fields, Cut(begin, size, unit_length), measure_error)

    def plan(earlier: Encoding | None) -> Any:
        coder = _quantizer(client, found, request, isinstance(source, pa.RecordBatch), earlier)
        return lambda _: coder

    return Job(client, found, place, output_column, compression, resume, request).run(plan)


def dequantize_parquet(
    client: Client,
    source: Any,
    destination: FilePath,
    column: str,
    dtype: DTypeLike = "float32",
    *,
    encoding: Encoding | DTypeLike | None = None,
    shape: Extent = None,
    output_column: str | None = None,
    begin: Extent = None,
    size: Extent = None,
    compression: str | None = "snappy",
    resume: bool = False,
    filesystem: Any = None,
) -> Report:
    """As `dequantize`, into Parquet as `quantize_parquet` writes it."""
    reading, writing = one_for_each(filesystem)
    place = locate(destination, writing, "destination")
    found = _column(source, reading, "source", column, output_column)
    with about_column(column):
        wanted = Reading.of(dtype, Cut(begin, size), encoding, shape)
    job = Job(client, found, place, output_column, compression, resume, wanted)
    return job.run(lambda _: functools.partial(Dequantizer, wanted))


def encoding_of(schema: pa.Schema, column: str) -> Encoding:
    """The encoding of a quantized column, less any parameters that are stored with each row."""
    field = with_spark_metadata(schema).field(find(schema.names, column))
    with about_column(column):
        return stored_encoding(field)


def _column(data: Any, filesystem: Any, field: str, name: str, output_column: str | None) -> Column:
    column = Column(open_source(data, filesystem, field), name)
    for part in column.source.parts:
        output_index(part.schema.names, name, output_column)
    return column


def _request(dtype: Any, fields: Any, cut: Cut, measure_error: bool) -> Request:
    return Request(as_encoding(dtype, **fields), cut, as_bool(measure_error, "measure_error"))


def _quantizer(
    client: Client, column: Column, request: Request, is_batch: bool, earlier: Encoding | None
) -> Quantizer:
    is_stream, kind = isinstance(column.source.parts[0], Stream), column.field.type
    if is_stream:
        # Finding the width takes rows from the stream, which a second try would then lack.
        Quantizer(client, request, kind, vector_shape(column.field, list), None)
    observe_whole = None if is_stream or is_batch else functools.partial(column.observe, client)
    return Quantizer(client, request, kind, column.shape(), observe_whole, earlier)
