"""What happened to a tensor's values."""

from dataclasses import dataclass, field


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
        lane: How the tensor travelled: "stream" or "shared".
    """

    count: int
    clipped_low: int
    clipped_high: int
    nan_count: int
    error: ErrorReport | None = None
    lane: str = field(default="stream", compare=False)


COUNTS = ("count", "clipped_low", "clipped_high", "nan_count")
NOTHING = Report(0, 0, 0, 0)


def total(first: Report, second: Report) -> Report:
    """The counts of two conversions together, on the shared lane if either used it."""
    counts = {name: getattr(first, name) + getattr(second, name) for name in COUNTS}
    return Report(**counts, lane="shared" if "shared" in (first.lane, second.lane) else "stream")
