"""One column of a source, taken a batch at a time."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from tqdm import tqdm

from .._client import Client
from .._errors import about
from .._report import warn
from .._statistics import Statistics
from . import vectors
from .observer import Observer
from .parts import InMemory, Part, Stream
from .schema import Shape, find, vector_shape
from .sources import Source

# DataFrames drop the metadata that tells codes from values.
_LIKELY_CODES = (
    "column {!r} holds int8 with no encoding, which is read as values; if these are codes, "
    "dequantize them first, with encoding="
)


class Column:
    """The column called `name`.

    Attributes:
        source: The whole that it is in.
        name: Its name.
        field: Its field in the first part that has a vector.
    """

    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name = source, name
        for part in source.parts:
            with about_part(part):
                find(part.schema.names, name)
        fields = [part.schema.field(name) for part in source.parts]
        self.field = next((field for field in fields if field.type != pa.null()), fields[0])

    def shape(self) -> Shape | None:
        """As `vector_shape`. It uses up nothing of a stream."""

        def lengths(part: Part) -> Iterator[int | None]:
            batches = part.peek() if isinstance(part, Stream) else part.batches([self.name])
            return map(vectors.first_length, map(self.array_in, batches))

        shape = None
        for part in self.source.parts:
            with about_part(part):
                wanted = functools.partial(lengths, part) if shape is None else list
                found = vector_shape(self.field_in(part.schema), wanted)
            shape = shape or found
        if getattr(self.field.type, "value_type", None) == pa.int8():
            warn([_LIKELY_CODES.format(self.name)])
        return shape

    def observe(self, client: Client, observer: Observer) -> Statistics:
        """The statistics of every part together."""
        statistics = observer.observe(client, ())
        with progress("observing", self.source.parts) as counted:
            for part in self.source.parts:
                with about_part(part):
                    arrays = map(self.array_in, counted(part.batches([self.name])))
                    statistics = statistics.merge(observer.observe(client, arrays))
        return statistics

    def field_in(self, schema: pa.Schema) -> pa.Field:
        # pandas gives the null type to the column of a part that has no vector.
        field = schema.field(self.name)
        return self.field.with_nullable(True) if field.type == pa.null() else field

    def array_in(self, batch: pa.RecordBatch) -> pa.Array:
        array = batch.column(self.name)
        return pa.nulls(len(array), self.field.type) if array.type == pa.null() else array


def about_part(part: Part) -> contextlib.AbstractContextManager[None]:
    """Names a file in the message of a bad argument."""
    return about(part.name) if part.name else contextlib.nullcontext()


Counter = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


@contextlib.contextmanager
def progress(verb: str, parts: Iterable[Part]) -> Iterator[Counter]:
    """Shows on a terminal how many rows have passed through the function that it gives."""
    parts = list(parts)
    rows = sum(part.rows or 0 for part in parts) or None
    disable = all(isinstance(part, InMemory) for part in parts) or None
    with tqdm(desc=verb, total=rows, unit=" rows", unit_scale=True, disable=disable) as bar:

        def counted(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield batch
                bar.update(len(batch))

        yield counted
