"""Data that is not a Parquet file, in the shape of one: a schema, and batches."""

import itertools
from collections.abc import Iterator
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import ArgumentError
from .schema import is_quantized, with_spark_metadata

# How much of a stream may be held while looking for its first vector.
_LOOK_AHEAD = 1 << 30
_SCANNED_ROWS = 2048


class Part(Protocol):
    """Consecutive rows.

    Attributes:
        name: What to call them in a message, if the caller gave more than one thing.
        schema: Their columns. The fields of a batch may have other metadata, which then holds.
        rows: How many there are, if that is known.
    """

    name: str
    schema: pa.Schema
    rows: int | None

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order, with at least these columns."""


class InMemory:
    """A table or a batch."""

    name = ""

    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self.schema, self._columns = with_spark_metadata(table.schema), table.columns
        self.rows: int | None = table.num_rows

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        table = pa.Table.from_arrays(self._columns, schema=self.schema)
        yield from (table if columns is None else table.select(columns)).to_batches()


class Stream:
    """Batches that can be read only once."""

    name = ""
    rows: int | None = None

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self.schema, self._reader = with_spark_metadata(reader.schema), reader
        self._held: list[pa.RecordBatch] = []

    def peek(self) -> Iterator[pa.RecordBatch]:
        """The first batches, which `batches` will give again."""
        size = 0
        for batch in self._reader:
            self._held.append(batch)
            yield batch
            if (size := size + batch.nbytes) > _LOOK_AHEAD:
                raise ArgumentError(
                    f"the first {_LOOK_AHEAD >> 20} MiB of the stream hold no vector to tell the "
                    "width by; make the column a fixed-size list"
                )

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        held = (self._held.pop(0) for _ in range(len(self._held)))
        for batch in itertools.chain(held, self._reader):
            yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)


class Scan:
    """A `Dataset`. Its schema is that of its first file, but each file has its own encoding."""

    name = ""
    rows: int | None = None

    def __init__(self, dataset: Any) -> None:
        self.schema, self._dataset = with_spark_metadata(dataset.schema), dataset

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        # With threads, a scanner reads on whether or not anyone takes its batches.
        scanner = self._dataset.scanner(
            columns=columns and {name: pc.field(name) for name in columns},
            batch_size=_SCANNED_ROWS,
            batch_readahead=0,
            fragment_readahead=0,
            use_threads=False,
        )
        for batch, fragment in scanner.scan_batches():
            own = {f.name: f for f in with_spark_metadata(fragment.physical_schema)}
            fields = [
                f.with_metadata(own[f.name].metadata or {})
                if f.name in own and (is_quantized(f) or is_quantized(own[f.name]))
                else f
                for f in batch.schema
            ]
            yield pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields))
