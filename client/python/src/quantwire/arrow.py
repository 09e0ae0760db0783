"""Quantizes a column of vectors in an Arrow table, or in a Parquet file or folder.

    import quantwire.arrow

    statistics = quantwire.arrow.observe(client, "in.parquet", "embedding")
    encoding = client.calibrate(statistics, "int8")
    quantwire.arrow.quantize_parquet(client, "in.parquet", "out.parquet", "embedding", encoding)

A column is read as a tensor whose axis 0 counts its rows. This module needs the "arrow" extra.
"""

import functools
import os
from collections.abc import Sequence
from typing import TypeVar

import pyarrow as pa
from numpy.typing import DTypeLike
from typing_extensions import Unpack

from ._client import Client, _Fields
from ._columns.coders import Dequantizer, Quantizer
from ._columns.observer import Observer
from ._columns.parquet import staged
from ._columns.schema import about_column, find, stored_encoding, with_spark_metadata
from ._columns.sources import Chunks, Files
from ._encoding import Encoding, as_encoding
from ._errors import ArgumentError
from ._paths import FilePath, as_path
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

_Table = TypeVar("_Table", pa.Table, pa.RecordBatch)


def observe(
    client: Client,
    data: pa.Table | pa.RecordBatch | FilePath,
    column: str,
    *,
    axis: int | None = None,
    block_shape: Sequence[int] | None = None,
    range_only: bool = False,
) -> Statistics:
    """The statistics of a column of a table, a batch, or a Parquet file or folder.

    `axis=1` keeps them for each dimension. The other arguments are those of `Client.observe`.
    """
    groups = Encoding("float32", axis=axis, block_shape=block_shape)
    is_path = isinstance(data, str | os.PathLike)
    source = Files(as_path(data, "data"), column) if is_path else Chunks(data, column)
    with about_column(column):
        return source.observe(client, Observer(source.shape(), groups, range_only))


def quantize(
    client: Client,
    table: _Table,
    column: str,
    dtype: Encoding | DTypeLike,
    **fields: Unpack[_Fields],
) -> _Table:
    """A table or batch with codes in place of a column. `client.last_report` has the counts.

    Args:
        client: Does the work.
        table: The input, whose other columns and order are kept.
        column: The name of a column of lists or tensors, all of one shape or null.
        dtype: The type of the codes, or a whole `Encoding`.
        **fields: Any fields of `Encoding`. With `axis=0` or blocks, each row has parameters of
            its own. Other parameters that are not given are calibrated on the whole table.
    """
    source = Chunks(table, column)

    def observe_whole(observer: Observer) -> Statistics:
        if isinstance(table, pa.RecordBatch):
            raise ArgumentError(
                "each batch would get a scale of its own; give an encoding calibrated on all of "
                "them, or axis=0 to store a scale for each row"
            )
        return source.observe(client, observer)

    with about_column(column):
        target = as_encoding(dtype, **fields)
        coder = Quantizer(client, target, source.field.type, source.shape(), observe_whole)
        return source.convert(client, coder)


def dequantize(client: Client, table: _Table, column: str, dtype: DTypeLike = "float32") -> _Table:
    """A table or batch with float32 or float16 vectors in place of a quantized column."""
    source = Chunks(table, column)
    with about_column(column):
        return source.convert(client, Dequantizer(source.field, dtype))


def quantize_parquet(
    client: Client,
    source: FilePath,
    destination: FilePath,
    column: str,
    dtype: Encoding | DTypeLike,
    **fields: Unpack[_Fields],
) -> Report:
    """As `quantize`, from a Parquet file or folder to a new one, in fixed memory.

    The destination must not exist, and appears only when it is whole. Parameters that need
    calibrating cost a first pass over the column.
    """
    source, destination = as_path(source, "source"), as_path(destination, "destination")
    files = Files(source, column)
    with staged(source, destination) as output, about_column(column):
        observe_whole = functools.partial(files.observe, client)
        target = as_encoding(dtype, **fields)
        coder = Quantizer(client, target, files.field.type, files.shape(), observe_whole)
        return files.convert(client, lambda _: coder, output)


def dequantize_parquet(
    client: Client,
    source: FilePath,
    destination: FilePath,
    column: str,
    dtype: DTypeLike = "float32",
) -> Report:
    """As `dequantize`, from a Parquet file or folder to a new one, in fixed memory."""
    source, destination = as_path(source, "source"), as_path(destination, "destination")
    files = Files(source, column)
    with staged(source, destination) as output, about_column(column):
        return files.convert(client, lambda field: Dequantizer(field, dtype), output)


def encoding_of(schema: pa.Schema, column: str) -> Encoding:
    """The encoding of a quantized column, less any parameters that are stored with each row."""
    field = with_spark_metadata(schema).field(find(schema.names, column))
    with about_column(column):
        return stored_encoding(field)
