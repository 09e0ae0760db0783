"""A whole column, in memory or in Parquet files, taken a part at a time."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from .._client import Client
from .._errors import ArgumentError, about
from .._report import NOTHING, Report, total
from .._statistics import Statistics
from . import parquet, vectors
from .coders import Coder
from .observer import Observer
from .schema import Shape, find, vector_shape, with_spark_metadata


class Chunks:
    """A column in memory."""

    def __init__(self, table: Any, column: str) -> None:
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise ArgumentError(
                f"the data is a {type(table).__name__}, but must be a pyarrow Table or RecordBatch"
            )
        self._table, self._schema = table, with_spark_metadata(table.schema)
        self._index = find(table.schema.names, column)
        self.field = self._schema.field(self._index)
        values = table.column(self._index)
        self._chunks = values.chunks if isinstance(table, pa.Table) else [values]

    def shape(self) -> Shape | None:
        return vector_shape(self.field, lambda: map(vectors.first_length, self._chunks))

    def observe(self, client: Client, observer: Observer) -> Statistics:
        return observer.observe(client, self._chunks)

    def convert(self, client: Client, coder: Coder) -> Any:
        field, results, report, first = coder.field(self.field), [], NOTHING, 0
        for chunk in self._chunks:
            result, counts = coder.convert(client, chunk, first)
            results.append(result)
            report, first = total(report, counts), first + len(chunk)
        client._publish(report)
        columns, is_table = self._table.columns, isinstance(self._table, pa.Table)
        columns[self._index] = pa.chunked_array(results, field.type) if is_table else results[0]
        return type(self._table).from_arrays(columns, schema=self._schema.set(self._index, field))


class Files:
    """A column in a Parquet file or folder."""

    def __init__(self, source: Path, column: str) -> None:
        self._source, self._column = source, column
        self._files = []
        for path in parquet.paths_in(self._source):
            with about(os.fspath(path)):
                self._files.append(file := parquet.File(path))
                find(file.schema.names, column)
        fields = [file.schema.field(column) for file in self._files]
        self.field = next((field for field in fields if field.type != pa.null()), fields[0])

    def shape(self) -> Shape | None:
        shape = None
        for file in self._files:
            with about(os.fspath(file.path)):
                parts = self._parts(file) if shape is None else iter(())
                lengths = functools.partial(map, vectors.first_length, parts)
                found = vector_shape(self._field_in(file), lengths)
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

        def converted(file: parquet.File, coder: Coder, schema: pa.Schema) -> Iterator[Any]:
            nonlocal report
            index, first = schema.get_field_index(self._column), 0
            for batch in _counted(file.batches(), progress):
                columns = batch.columns
                columns[index], counts = coder.convert(client, self._part(batch), first)
                report, first = total(report, counts), first + len(batch)
                yield pa.RecordBatch.from_arrays(columns, schema=schema)

        with self._progress("converting") as progress:
            for file in self._files:
                with about(os.fspath(file.path)):
                    index = file.schema.get_field_index(self._column)
                    coder = coder_of(field := self._field_in(file))
                    schema = file.schema.set(index, coder.field(field))
                    path = out / file.path.relative_to(self._source)
                    file.write_like(path, schema, converted(file, coder, schema))
        return client._publish(report)

    def _field_in(self, file: parquet.File) -> pa.Field:
        # pandas gives the null type to the column of a part that has no vector.
        field = file.schema.field(self._column)
        return self.field.with_nullable(True) if field.type == pa.null() else field

    def _part(self, batch: pa.RecordBatch) -> pa.Array:
        part = batch.column(self._column)
        return pa.nulls(len(part), self.field.type) if part.type == pa.null() else part

    def _parts(self, file: parquet.File) -> Iterator[pa.Array]:
        return map(self._part, file.batches([self._column]))

    def _progress(self, verb: str) -> "tqdm[Any]":
        rows = sum(file.rows for file in self._files)
        # With None, the bar shows on a terminal only.
        return tqdm(desc=verb, total=rows, unit=" rows", unit_scale=True, disable=None)


def _counted(parts: Iterator[Any], progress: "tqdm[Any]") -> Iterator[Any]:
    for part in parts:
        yield part
        progress.update(len(part))
