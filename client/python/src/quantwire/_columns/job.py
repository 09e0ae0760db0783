"""Converts a column into Parquet files, and goes on where a killed job stopped."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from .._arguments import as_bool
from .._client import Client
from .._encoding import Encoding
from .._errors import ArgumentError
from .._report import Report, warn
from . import parquet
from .coder import Coder
from .column import Column, Counter, about_part, progress
from .conversion import Conversion
from .destination import Destination
from .neighbours import warnings_beside
from .parts import Part
from .places import Place
from .schema import about_column, is_quantized, stored_encoding, stored_shape
from .tally import Tally

# Gives the coder for each field, knowing the encoding of any files that are finished.
Planner = Callable[[Encoding | None], Callable[[pa.Field], Coder]]


@dataclasses.dataclass
class Job:
    """A file of output for each part of a source.

    Each file's footer records the job's arguments, the input that it came from, and its tally. The
    finished files are thus all that a later job needs.

    Attributes:
        client: Does the work.
        column: The input.
        place: Where the output goes.
        output_column: As for `Conversion`.
        compression: The name of a codec.
        resume: Whether to keep finished files.
        arguments: All else that decides the codes or values, as a dataclass.
    """

    client: Client
    column: Column
    place: Place
    output_column: str | None
    compression: str | None
    resume: bool
    arguments: Any

    def run(self, plan: Planner) -> Report:
        """The report covers the finished files of earlier jobs too."""
        source, compression = self.column.source, parquet.as_compression(self.compression)
        self._check()
        left = dict(zip(source.names, source.parts, strict=True))
        with Destination(self.place, source.names, self.resume) as destination:
            total, encoding, rewritten = Tally(), None, []
            finished = parquet.open_all(list(destination.finished.values()))
            for name, file in zip(destination.finished, finished, strict=True):
                part = left.pop(name)
                tally, is_sure = self._tally_of(file, part)
                total += tally
                rewritten += [] if is_sure else [part.name]
                field = file.schema.field(self._output)
                encoding = encoding or (stored_encoding(field) if is_quantized(field) else None)
            with about_column(self.column.name):
                conversion = Conversion(
                    self.client, self.column, self.output_column, plan(encoding)
                )
                warnings = _warnings_of_rewritten(rewritten) + self._warnings(conversion)
                warn(warnings)
                with progress("converting", left.values()) as counted:
                    for name, part in left.items():
                        with about_part(part), destination.writing(name) as place:
                            self._write(conversion, part, counted, place, compression)
                        total += conversion.tally
            report = self.client._publish(total.report())
        return dataclasses.replace(report, warnings=warnings + report.warnings)

    def _write(
        self, conversion: Conversion, part: Part, counted: Counter, place: Place, compression: str
    ) -> None:
        schema, origin = conversion.schema(part), self._origin(part)
        # Bits take 32 times the room as floats.
        floats = 4 * math.prod(stored_shape(self.column.field_in(part.schema)) or ())
        batches = conversion.batches(part, counted(parquet.split(part.batches(), floats)))
        parquet.write(
            place,
            schema,
            batches if isinstance(part, parquet.File) else parquet.joined(batches, schema),
            lambda: json.dumps(origin | {"tally": conversion.tally.to_fields()}),
            result=self._output,
            compression=compression,
            int96=isinstance(part, parquet.File) and part.int96,
        )

    @property
    def _output(self) -> str:
        return self.column.name if self.output_column is None else self.output_column

    def _check(self) -> None:
        source = self.column.source
        if as_bool(self.resume, "resume") and not source.given:
            raise ArgumentError(
                "resume needs a source whose files can be told again: a path, or a list such as "
                "dataset.files"
            )
        for given in source.given:
            if self.place.is_inside(given) and given.is_inside(self.place):
                raise ArgumentError(
                    f"{self.place} exists already, as the input; choose another name"
                )
            if self.place.is_inside(given):
                raise ArgumentError(f"{self.place} is inside the input, {given}, but must be apart")

    def _warnings(self, conversion: Conversion) -> tuple[str, ...]:
        source = self.column.source
        with about_part(source.parts[0]):
            field = conversion.schema(source.parts[0]).field(self._output)
        return warnings_beside(self.place, source.names, field) if is_quantized(field) else ()

    def _origin(self, part: Part) -> dict[str, str | int | None]:
        def plain(value: Any) -> Any:
            return value.to_json() if isinstance(value, Encoding) else vars(value)

        text = json.dumps([self.column.name, self._output, self.arguments], default=plain)
        return {
            "arguments": hashlib.sha256(text.encode()).hexdigest()[:32],
            "input": part.fingerprint() if isinstance(part, parquet.File) else None,
            "modified": part.place.modified() if isinstance(part, parquet.File) else None,
        }

    def _tally_of(self, file: parquet.File, part: Part) -> tuple[Tally, bool]:
        """That of a finished file, and whether its input has been left alone since.

        Refuses a file that this job would not have made.
        """
        try:
            record = json.loads(file.job or b"")
            tally = Tally.from_fields(record["tally"])
        except (ValueError, LookupError, TypeError):
            problem = "holds no record of the job that wrote it"
        else:
            origin = self._origin(part)
            if record.get("arguments") != origin["arguments"]:
                problem = "was made with other arguments"
            elif record.get("input") != origin["input"]:
                problem = f"was made from other data than {part.name} holds now"
            else:
                return tally, record.get("modified") == origin["modified"]
        raise ArgumentError(
            f"{file.name} {problem}, so the job cannot resume; remove it or choose another "
            "destination"
        )


def _warnings_of_rewritten(names: list[str]) -> tuple[str, ...]:
    """Floats do not compress, so new vectors can leave a file its size and its footer."""
    if not names:
        return ()
    more = f" (and {len(names) - 1} more)" if names[1:] else ""
    return (
        f"{names[0]}{more} has been written or copied since it was converted; its size and footer "
        "are the same, so its result is kept, but remove that and resume again if any row changed",
    )
