"""Runs a coder over a column, and puts its results among the other columns."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from .._client import Client
from .._errors import ArgumentError
from .._report import NOTHING
from .coder import Coder
from .column import Column, about_part
from .partitions import partitions
from .parts import InMemory, Part
from .schema import (
    ENCODING_KEY,
    about_column,
    is_quantized,
    output_index,
    result_metadata,
    without_id,
)
from .tally import Tally


class Conversion:
    """A column on its way to `output_column`.

    Args:
        client: Does the work.
        column: The input.
        output_column: The name of a new column for the results; None to replace the input.
        coder_of: The coder for a field, which may differ from file to file.

    Attributes:
        tally: Of the rows of the part that is being converted, or was last.
    """

    def __init__(
        self,
        client: Client,
        column: Column,
        output_column: str | None,
        coder_of: Callable[[pa.Field], Coder],
    ) -> None:
        self._client, self._column, self._coder_of = client, column, coder_of
        self._output = column.name if output_column is None else output_column
        self._latest: tuple[pa.Field, Coder] | None = None
        self.tally = Tally()

    def schema(self, part: Part) -> pa.Schema:
        """That of the converted part."""
        source = self._column.field_in(part.schema)
        field = self._coder(source).field(source).with_name(self._output)
        if self._output != source.name:
            field = without_id(field)
        fields = self._with_result(part.schema, list(part.schema), field)
        return pa.schema(fields, result_metadata(part.schema, self._output))

    def batches(self, part: Part, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Converts those of a part."""
        schema, first = self.schema(part), 0
        # No rows still have errors to report, if those are measured.
        source = self._column.field_in(part.schema)
        self.tally = self._coder(source).convert(self._client, pa.nulls(0, source.type), 0)[1]
        for batch in batches:
            self._warn_of_lost_encodings(batch.schema, schema)
            coder = self._coder(self._column.field_in(batch.schema))
            result, tally = coder.convert(self._client, self._column.array_in(batch), first)
            self.tally, first = self.tally + tally, first + len(batch)
            columns = self._with_result(part.schema, batch.columns, result)
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    def result(self, like: Any) -> pa.RecordBatch | pa.Table | pa.RecordBatchReader:
        """A batch for a batch, a table for other data in memory, and else a reader."""
        part = self._column.source.parts[0]
        if not isinstance(part, InMemory):
            return self._reader()
        table = pa.Table.from_batches(self.batches(part, part.batches()), self.schema(part))
        self._client._publish(self.tally.report())
        if isinstance(like, pa.RecordBatch):
            columns = [c.chunk(0) if c.num_chunks else pa.nulls(0, c.type) for c in table.columns]
            return pa.RecordBatch.from_arrays(columns, schema=table.schema)
        return table

    def _reader(self) -> pa.RecordBatchReader:
        source, schemas = self._column.source, []
        for part in source.parts:
            with about_part(part):
                schemas.append(self.schema(part))
        try:
            schema = (
                schemas[0]
                if len(schemas) == 1
                else pa.unify_schemas(schemas, promote_options="permissive")
            )
        except pa.ArrowException as error:
            raise ArgumentError(f"the files' columns do not fit together: {error}") from None
        keys = {k: v for k, v in partitions(source.names).items() if k not in schema.names}
        for key, values in keys.items():
            schema = schema.append(pa.field(key, values.type))

        def in_common(batch: pa.RecordBatch, index: int) -> pa.RecordBatch:
            if batch.schema == schema:
                return batch
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns |= {key: pa.repeat(values[index], len(batch)) for key, values in keys.items()}
            arrays = [columns.get(name, pa.nulls(len(batch))) for name in schema.names]
            return pa.RecordBatch.from_arrays(arrays, schema=schema)

        def batches() -> Iterator[pa.RecordBatch]:
            total = Tally()
            for index, part in enumerate(source.parts):
                with about_column(self._column.name), about_part(part):
                    for batch in self.batches(part, part.batches()):
                        self._warn_of_lost_encodings(batch.schema, schema)
                        yield in_common(batch, index)
                total += self.tally
            self._client._publish(total.report())

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _warn_of_lost_encodings(self, own: pa.Schema, result: pa.Schema) -> None:
        """One schema for several files has only the first one's metadata for the other columns."""
        kept = {f.name: f.metadata[ENCODING_KEY] for f in result if is_quantized(f)}
        for field in filter(is_quantized, own):
            theirs = field.metadata[ENCODING_KEY]
            if field.name != self._output and kept.get(field.name, theirs) != theirs:
                sentence = (
                    f"the files hold column {field.name!r} under several encodings, and the result "
                    "keeps only the first; dequantize that column with dequantize_parquet first"
                )
                self.tally += Tally(dataclasses.replace(NOTHING, warnings=(sentence,)))

    def _coder(self, field: pa.Field) -> Coder:
        if self._latest is None or not self._latest[0].equals(field, check_metadata=True):
            self._latest = field, self._coder_of(field)
        return self._latest[1]

    def _with_result(self, schema: pa.Schema, items: list[Any], result: Any) -> list[Any]:
        index = output_index(schema.names, self._column.name, self._output)
        return [*items[:index], result, *items[index + 1 :]]
