"""Reads and writes Parquet files, in batches of bounded size."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from .._arguments import as_text
from .._errors import ArgumentError, about
from . import views
from .places import Local, Place
from .schema import ENCODING_KEY, JOB_KEY, PLAIN_KEY, is_quantized, with_spark_metadata

_BATCH_BYTES = 16 << 20

# A store takes far longer than a disk to begin an answer.
_DISK_BUFFER, _STORE_BUFFER = 1 << 20, 8 << 20
FOOTERS_AT_ONCE = 8
_FINGERPRINTED = 64 << 10
_COMPRESSIONS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")


class File:
    """A Parquet file. Only a little of its footer is held, and not a descriptor.

    Attributes:
        place: Where it is.
        name: That, for messages.
        schema: Its columns.
        rows: How many rows it has.
        int96: Whether its timestamps have the form that Spark writes.
        job: What the job that wrote it left for `resume`.
    """

    def __init__(self, place: Place) -> None:
        self.place, self.name = place, str(place)
        with about(self.name), self._open() as file:
            self.schema = with_spark_metadata(file.schema_arrow)
            self.rows: int | None = file.metadata.num_rows
            self.int96 = any(column.physical_type == "INT96" for column in file.schema)
            self.job: bytes | None = (file.metadata.metadata or {}).get(JOB_KEY)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order, whatever the size of the row groups."""
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            chunks = (group.column(i) for group in groups for i in range(group.num_columns))
            # Codes and repeated values take far more room in memory than in the file.
            size = sum(max(c.total_uncompressed_size, 4 * c.num_values) for c in chunks)
            rows = max(_BATCH_BYTES * file.metadata.num_rows // max(size, _BATCH_BYTES), 1)
            for batch in file.iter_batches(rows, columns=columns, use_threads=False):
                fields = self.schema if columns is None else map(self.schema.field, columns)
                yield pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields))

    def fingerprint(self) -> str:
        """Of the size and the end, which most changes to the rows alter, and copying does not."""
        with self.place.open() as source:
            size = source.size()
            end = source.read_at(min(size, _FINGERPRINTED), max(size - _FINGERPRINTED, 0))
        return f"{size}-{hashlib.sha256(end).hexdigest()[:32]}"

    @contextlib.contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        on_disk = isinstance(self.place, Local)
        with self.place.open() as source:
            try:
                yield pq.ParquetFile(
                    source,
                    buffer_size=_DISK_BUFFER if on_disk else _STORE_BUFFER,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    # In nanoseconds, Spark's dates beyond the year 2262 would wrap round.
                    coerce_int96_timestamp_unit="us",
                )
            except (pa.ArrowException, OSError) as error:
                # pyarrow has one class for damage and for a network's faults, which may pass.
                if isinstance(error, OSError) and not on_disk:
                    raise OSError(f"{self.name}: {error}") from error
                raise ArgumentError(f"it is not a sound Parquet file: {error}") from None


def open_all(places: Sequence[Place]) -> list[File]:
    """Reads several footers at a time, which hides a store's delay."""
    pool = ThreadPoolExecutor(FOOTERS_AT_ONCE)
    try:
        return list(pool.map(File, places))
    finally:
        pool.shutdown(cancel_futures=True)


def as_compression(value: str | None) -> str:
    """The name of a codec."""
    name = "none" if value is None else as_text(value, "compression").lower()
    if (name := name.replace("uncompressed", "none")) not in _COMPRESSIONS:
        raise ArgumentError(
            f"compression is {value!r}, but must be one of {', '.join(_COMPRESSIONS)}"
        )
    return name


def split(batches: Iterable[pa.RecordBatch], result_per_row: int) -> Iterator[pa.RecordBatch]:
    """Cuts up batches that are too large for a row group, or whose results would be."""
    for batch in batches:
        pieces = round(max(batch.nbytes, result_per_row * len(batch)) / _BATCH_BYTES)
        step = max(-(-len(batch) // max(pieces, 1)), 1)
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))


def joined(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Joins batches that are too small for a row group."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= _BATCH_BYTES // 4:
            yield from pa.Table.from_batches(held, schema).combine_chunks().to_batches()
            held, size = [], 0
    yield from pa.Table.from_batches(held, schema).combine_chunks().to_batches()


def write(
    place: Place,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    job: Callable[[], str],
    *,
    result: str,
    compression: str,
    int96: bool,
) -> None:
    """Writes each batch while the next is being made, and then what `job` has to say."""
    given, schema = schema, views.replaced(schema)
    # No query filters on the extremes of a vector's codes, and they take time to find.
    summarized = _leaves(schema) - _leaves(pa.schema([schema.field(result)]))
    with (
        place.create() as sink,
        pq.ParquetWriter(
            sink,
            schema,
            compression=compression,
            use_deprecated_int96_timestamps=int96,
            write_page_checksum=True,
            write_statistics=sorted(summarized),
            # The default makes writing a tenth slower.
            write_batch_size=1 << 14,
        ) as writer,
        ThreadPoolExecutor(1) as thread,
    ):

        def add(batch: pa.RecordBatch) -> None:
            writer.write_batch(batch if schema == given else batch.cast(schema))
            if sink.tell() > place.largest_file:
                raise ArgumentError(
                    f"the result passes {place.largest_file / 2**30:g} GiB, the most that pyarrow "
                    "can put in place in S3; give filesystem=s3fs.S3FileSystem(), or smaller inputs"
                )

        writing: Future[None] = thread.submit(lambda: None)
        for batch in batches:
            writing.result()
            writing = thread.submit(add, batch)
        writing.result()
        plain = {
            PLAIN_KEY + f.name.encode(): f.metadata[ENCODING_KEY] for f in schema if is_quantized(f)
        }
        writer.add_key_value_metadata(plain | {JOB_KEY: job()})


def _leaves(schema: pa.Schema) -> set[str]:
    """The paths that Parquet gives to the columns within these fields."""
    empty = pa.BufferOutputStream()
    pq.write_metadata(schema, empty)
    return {column.path for column in pq.read_metadata(pa.BufferReader(empty.getvalue())).schema}
