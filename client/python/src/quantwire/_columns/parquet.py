"""Reads Parquet files in batches of bounded size, and writes them whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .._errors import ArgumentError
from .schema import with_spark_metadata

_BATCH_BYTES = 16 << 20
_READ_BUFFER = 1 << 20
# These tables keep the files of deleted rows, and only their logs tell which those are.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class File:
    """A Parquet file. Only its footer is held, and not a descriptor.

    Attributes:
        path: Where it is.
        schema: Its columns.
        rows: How many rows it has.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self.schema = with_spark_metadata(file.schema_arrow)
            self.rows: int = file.metadata.num_rows
            self._int96 = any(column.physical_type == "INT96" for column in file.schema)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order, whatever the size of the row groups."""
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            chunks = (group.column(i) for group in groups for i in range(group.num_columns))
            # Codes and repeated values take far more room in memory than in the file.
            size = sum(max(c.total_uncompressed_size, 4 * c.num_values) for c in chunks)
            rows = max(_BATCH_BYTES * self.rows // max(size, _BATCH_BYTES), 1)
            yield from file.iter_batches(rows, columns=columns, use_threads=False)

    def write_like(self, path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Writes a converted copy, each batch while the next is being made."""
        path.parent.mkdir(parents=True, exist_ok=True)
        options = {"use_deprecated_int96_timestamps": self._int96, "write_page_checksum": True}
        with (
            pa.OSFile(os.fspath(path), "wb") as sink,
            pq.ParquetWriter(sink, schema, **options) as writer,
            ThreadPoolExecutor(1) as thread,
        ):
            writing: Future[None] = thread.submit(lambda: None)
            for batch in batches:
                writing.result()
                writing = thread.submit(writer.write_batch, batch)
            writing.result()

    @contextlib.contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with pa.OSFile(os.fspath(self.path)) as source:
            try:
                yield pq.ParquetFile(
                    source,
                    buffer_size=_READ_BUFFER,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    # In nanoseconds, Spark's dates beyond the year 2262 would wrap round.
                    coerce_int96_timestamp_unit="us",
                )
            except (pa.ArrowException, OSError) as error:
                raise ArgumentError(f"it is not a sound Parquet file: {error}") from None


def paths_in(source: Path) -> list[Path]:
    """A file, or those below a folder, less the names that Spark and pyarrow ignore."""
    if not source.is_dir():
        return [source]

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for parent, folders, names in os.walk(source, onerror=fail, followlinks=True):
        for log in _TABLE_LOGS.keys() & folders:
            raise ArgumentError(
                f"{parent} is a {_TABLE_LOGS[log]} table, whose files may hold deleted rows; "
                "convert it with quantwire.spark, or export it to plain Parquet first"
            )
        folders[:] = (name for name in folders if not name.startswith((".", "_")))
        paths += [Path(parent, name) for name in names if not name.startswith((".", "_"))]
    if not paths:
        raise ArgumentError(f"{source} holds no Parquet file")
    return sorted(paths)


@contextlib.contextmanager
def staged(source: Path, destination: Path) -> Iterator[Path]:
    """A hidden path that becomes `destination` if the block ends well, and is removed if not."""

    def check_free() -> None:
        if os.path.lexists(destination):
            raise ArgumentError(f"{destination} exists already; remove it or choose another name")

    check_free()
    if destination.resolve().is_relative_to(source.resolve()):
        raise ArgumentError(f"{destination} is inside the input, {source}, but must be apart")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".quantwire-", dir=destination.parent) as folder:
        yield (partial := Path(folder, ".partial"))
        check_free()
        partial.rename(destination)
