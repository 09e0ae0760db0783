"""What happened to a tensor's values."""

import os
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep


@dataclass(frozen=True)
class ErrorReport:
    """How far the result's values lie from the input's, where both are finite.

    Attributes:
        max_error: The largest absolute difference.
        mse: The mean squared difference.
        sqnr: The ratio of signal to quantization noise, in decibels.
    """

    max_error: float
    mse: float
    sqnr: float


@dataclass(frozen=True)
class Report:
    """The exact counts of a conversion.

    Attributes:
        count: The elements in the result.
        clipped_low: Elements whose rounded value lay below the target's range.
        clipped_high: Elements whose rounded value lay above it.
        nan_count: Elements that were NaN.
        error: Set if the call had `measure_error=True`.
        lane: How the tensor travelled: "stream" or "shared", or "embedded" if it did not.
        overflow_count: Finite elements that became infinite.
        warnings: Sentences about a result that is as asked, but probably not as meant.
    """

    count: int
    clipped_low: int
    clipped_high: int
    nan_count: int
    error: ErrorReport | None = None
    lane: str = field(default="stream", compare=False)
    overflow_count: int = 0
    warnings: tuple[str, ...] = field(default=(), compare=False)


# A report's fields in order. Making a `Report` takes as long as converting thousands of values, so
# that waits until someone reads it.
ReportFields = tuple[int, int, int, int, ErrorReport | None, str, int, tuple[str, ...]]

COUNTS = ("count", "clipped_low", "clipped_high", "nan_count", "overflow_count")
NOTHING = Report(0, 0, 0, 0)


def total(first: Report, second: Report) -> Report:
    """Two conversions together, on the stream only if neither used another lane."""
    return Report(
        **{name: getattr(first, name) + getattr(second, name) for name in COUNTS},
        lane=second.lane if first.lane == "stream" else first.lane,
        warnings=tuple(dict.fromkeys(first.warnings + second.warnings)),
    )


def warn(sentences: Iterable[str]) -> None:
    """Issues each as a warning about the line that called into this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for sentence in sentences:
        warnings.warn(sentence, RuntimeWarning, stacklevel=level)
