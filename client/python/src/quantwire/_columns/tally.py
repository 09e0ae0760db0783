"""Adds up the reports of the parts of a column."""

import dataclasses
import functools
import math
from typing import Any

from .._report import COUNTS, NOTHING, ErrorReport, Report, total


@dataclasses.dataclass(frozen=True)
class Errors:
    """The sums behind an `ErrorReport`, which unlike it can be added."""

    count: int = 0
    largest: float = 0.0
    noise: float = 0.0
    signal: float = 0.0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(
            self.count + other.count,
            max(self.largest, other.largest),
            self.noise + other.noise,
            self.signal + other.signal,
        )

    def report(self) -> ErrorReport:
        if not self.noise:
            return ErrorReport(0.0, 0.0, math.inf)
        sqnr = 10 * math.log10(self.signal / self.noise) if self.signal else -math.inf
        return ErrorReport(self.largest, self.noise / self.count, sqnr)


@dataclasses.dataclass(frozen=True)
class Tally:
    """What happened to some rows. `errors` is None unless they were measured."""

    counts: Report = NOTHING
    errors: Errors | None = None

    def __add__(self, other: "Tally") -> "Tally":
        measured = [errors for errors in (self.errors, other.errors) if errors]
        errors = functools.reduce(Errors.__add__, measured) if measured else None
        return Tally(total(self.counts, other.counts), errors)

    def report(self) -> Report:
        return dataclasses.replace(self.counts, error=self.errors.report() if self.errors else None)

    def to_fields(self) -> dict[str, Any]:
        """What JSON can hold."""
        counts = {name: getattr(self.counts, name) for name in (*COUNTS, "warnings")}
        return {"counts": counts, "errors": self.errors and vars(self.errors)}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Tally":
        counts = fields["counts"] | {"warnings": tuple(fields["counts"]["warnings"])}
        return cls(Report(**counts), fields["errors"] and Errors(**fields["errors"]))
