"""Quantizes a column of vectors in an Arrow table, or in a Parquet file or folder.

    import quantwire.arrow

    statistics = quantwire.arrow.observe(client, "in.parquet", "embedding")
    encoding = client.calibrate(statistics, "int8")
    quantwire.arrow.quantize_parquet(client, "in.parquet", "out.parquet", "embedding", encoding)

A column is read as a tensor whose axis 0 counts its rows. This module needs the "arrow" extra.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from numpy.typing import DTypeLike
from tqdm import tqdm
from typing_extensions import Unpack

from . import _columns, _parquet, _vectors
from ._arguments import as_bool
from ._client import Client, _Fields
from ._columns import Coder, Observer, about_column
from ._encoding import Encoding, as_encoding
from ._errors import ArgumentError, about
from ._report import NOTHING, Report, total
from ._security import FilePath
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
    source = _Files(data, column) if isinstance(data, str | os.PathLike) else _Chunks(data, column)
    with about_column(column):
        observer = _columns.observer(source.shape(), groups, as_bool(range_only, "range_only"))
        return source.observe(client, observer)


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
    source = _Chunks(table, column)

    def observe_whole(observer: Observer) -> Statistics:
        if isinstance(table, pa.RecordBatch):
            raise ArgumentError(
                "each batch would get a scale of its own; give an encoding calibrated on all of "
                "them, or axis=0 to store a scale for each row"
            )
        return source.observe(client, observer)

    with about_column(column):
        target = as_encoding(dtype, **fields)
        coder = _columns.Quantizer(client, target, source.shape(), observe_whole)
        return source.convert(client, coder)


def dequantize(client: Client, table: _Table, column: str, dtype: DTypeLike = "float32") -> _Table:
    """A table or batch with float32 or float16 vectors in place of a quantized column."""
    source = _Chunks(table, column)
    with about_column(column):
        return source.convert(client, _columns.Dequantizer(source.field, dtype))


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
    files = _Files(source, column)
    with _parquet.staged(Path(source), Path(destination)) as output, about_column(column):
        observe_whole = functools.partial(files.observe, client)
        target = as_encoding(dtype, **fields)
        coder = _columns.Quantizer(client, target, files.shape(), observe_whole)
        return files.convert(client, lambda _: coder, output)


def dequantize_parquet(
    client: Client,
    source: FilePath,
    destination: FilePath,
    column: str,
    dtype: DTypeLike = "float32",
) -> Report:
    """As `dequantize`, from a Parquet file or folder to a new one, in fixed memory."""
    files = _Files(source, column)
    with _parquet.staged(Path(source), Path(destination)) as output, about_column(column):
        return files.convert(client, lambda field: _columns.Dequantizer(field, dtype), output)


def encoding_of(schema: pa.Schema, column: str) -> Encoding:
    """The encoding of a quantized column, less any parameters that are stored with each row."""
    field = _columns.with_spark_metadata(schema).field(_columns.find(schema.names, column))
    with about_column(column):
        return _columns.stored_encoding(field)


class _Chunks:
    """A column in memory."""

    def __init__(self, table: Any, column: str) -> None:
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise ArgumentError(
                f"the data is a {type(table).__name__}, but must be a pyarrow Table or RecordBatch"
            )
        self._table, self._schema = table, _columns.with_spark_metadata(table.schema)
        self._index = _columns.find(table.schema.names, column)
        self.field = self._schema.field(self._index)
        values = table.column(self._index)
        self._chunks = values.chunks if isinstance(table, pa.Table) else [values]

    def shape(self) -> _columns.Shape | None:
        return _columns.vector_shape(self.field, lambda: map(_vectors.first_length, self._chunks))

    def observe(self, client: Client, observer: Observer) -> Statistics:
        return observer.observe(client, self._chunks)

    def convert(self, client: Client, coder: Coder) -> Any:
        field, results, report, first = coder.field(self.field), [], NOTHING, 0
        for chunk in self._chunks:
            result, counts = coder.convert(client, chunk, first)
            results.append(result)
            report, first = total(report, counts), first + len(chunk)
        client._set_last_report(report)
        columns, is_table = self._table.columns, isinstance(self._table, pa.Table)
        columns[self._index] = pa.chunked_array(results, field.type) if is_table else results[0]
        return type(self._table).from_arrays(columns, schema=self._schema.set(self._index, field))


class _Files:
    """A column in a Parquet file or folder."""

    def __init__(self, source: FilePath, column: str) -> None:
        self._source, self._column = Path(source), column
        self._files = []
        for path in _parquet.paths_in(self._source):
            with about(os.fspath(path)):
                self._files.append(file := _parquet.File(path))
                _columns.find(file.schema.names, column)

    def shape(self) -> _columns.Shape | None:
        shape = None
        for file in self._files:
            with about(os.fspath(file.path)):
                parts = self._parts(file) if shape is None else iter(())
                lengths = functools.partial(map, _vectors.first_length, parts)
                found = _columns.vector_shape(file.schema.field(self._column), lengths)
            shape = shape or found
        return shape

    def observe(self, client: Client, observer: Observer) -> Statistics:
        statistics = observer.observe(client, ())
        with self._progress("observing") as progress:
            for file in self._files:
                with about(os.fspath(file.path)):
                    parts = _counted(self._parts(file), progress)
                    statistics = statistics.merge(observer.observe(client, parts))
        return statistics

    def convert(self, client: Client, coder_of: Callable[[pa.Field], Coder], out: Path) -> Report:
        report = NOTHING

        def converted(file: _parquet.File, coder: Coder, schema: pa.Schema) -> Iterator[Any]:
            nonlocal report
            index, first = schema.get_field_index(self._column), 0
            for batch in _counted(file.batches(), progress):
                columns = batch.columns
                columns[index], counts = coder.convert(client, columns[index], first)
                report, first = total(report, counts), first + len(batch)
                yield pa.RecordBatch.from_arrays(columns, schema=schema)

        with self._progress("converting") as progress:
            for file in self._files:
                with about(os.fspath(file.path)):
                    index = file.schema.get_field_index(self._column)
                    coder = coder_of(field := file.schema.field(index))
                    schema = file.schema.set(index, coder.field(field))
                    path = out / file.path.relative_to(self._source)
                    file.write_like(path, schema, converted(file, coder, schema))
        return report

    def _parts(self, file: _parquet.File) -> Iterator[pa.Array]:
        return (batch.column(self._column) for batch in file.batches([self._column]))

    def _progress(self, verb: str) -> "tqdm[Any]":
        rows = sum(file.rows for file in self._files)
        # With None, the bar shows on a terminal only.
        return tqdm(desc=verb, total=rows, unit=" rows", unit_scale=True, disable=None)


def _counted(parts: Iterator[Any], progress: "tqdm[Any]") -> Iterator[Any]:
    for part in parts:
        yield part
        progress.update(len(part))
