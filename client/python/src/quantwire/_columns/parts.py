"""Data that is not a Parquet file, in the shape of one: a schema, and batches."""

import itertools
from collections.abc import Iterator
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import ArgumentError
from . import views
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

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self.schema, self._batches = schema, batches
        self._held: list[pa.RecordBatch] = []

    @classmethod
    def of_reader(cls, reader: pa.RecordBatchReader) -> "Stream":
        schema = views.replaced(with_spark_metadata(reader.schema))
        return cls(schema, (pa.RecordBatch.from_arrays(b.columns, schema=schema) for b in reader))

    @classmethod
    def of_scanner(cls, scanner: Any) -> "Stream":
        return cls(with_spark_metadata(scanner.projected_schema), _scanned(scanner))

    def peek(self) -> Iterator[pa.RecordBatch]:
        """The first batches, which `batches` will give again."""
        size = 0
        for batch in self._batches:
            self._held.append(batch)
            yield batch
            if (size := size + batch.nbytes) > _LOOK_AHEAD:
                raise ArgumentError(
                    f"the first {_LOOK_AHEAD >> 20} MiB of the stream hold no vector to tell the "
                    "width by; make the column a fixed-size list"
                )

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        held = (self._held.pop(0) for _ in range(len(self._held)))
        return itertools.chain(held, self._batches)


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
        return _scanned(scanner)


def _scanned(scanner: Any) -> Iterator[pa.RecordBatch]:
    """A scanner's batches, each with the encodings of its own file."""
    stored = scanner.dataset_schema
    # A column that the scanner renames keeps its metadata, which tells where it came from.
    origins = {
        field.name: origin.name
        for field in filter(is_quantized, scanner.projected_schema)
        for origin in sorted(stored, key=lambda origin: origin.name == field.name)
        if origin.metadata == field.metadata
    }
    for batch, fragment in scanner.scan_batches():
        in_file = {field.name: field for field in with_spark_metadata(fragment.physical_schema)}
        fields = []
        for field in batch.schema:
            own = in_file.get(origins.get(field.name, field.name), field)
            has_codes = is_quantized(field) or is_quantized(own)
            fields.append(field.with_metadata(own.metadata or {}) if has_codes else field)
        yield pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields))
