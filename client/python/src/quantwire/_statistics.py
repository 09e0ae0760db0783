"""What `Client.observe` finds."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _json_file
from ._arguments import Array, as_array, as_int, as_integers, as_shape
from ._encoding import Encoding
from ._errors import ArgumentError
from ._paths import FilePath

BINS_PER_GROUP = 1 << 16

_SIGN = BINS_PER_GROUP // 2
_FORMAT = "quantwire-statistics"
_GROUPS = ("axis", "block_size", "block_shape")
_COUNTS = ("count", "nan_count", "infinite_count")
_KEYS = (*_GROUPS, "parameter_shape", *_COUNTS, "min", "max", "bins", "bin_counts")


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """The range and the histogram of each group of one or more tensors.

    Attributes:
        min: Each group's smallest finite value; +inf if it has none.
        max: Each group's largest finite value; -inf if it has none.
        count: The elements seen.
        nan_count: Elements that were NaN.
        infinite_count: Elements that were infinite.
        bins: The bins that hold a finite value, ascending; None after `range_only`. A bin is
            65,536 times its group's index, plus the upper 16 bits of the float32 values in it.
        bin_counts: How many values each of `bins` holds.
        axis: The groups, as in `Encoding`.
        block_size: Likewise.
        block_shape: Likewise.
    """

    min: Array
    max: Array
    count: int
    nan_count: int
    infinite_count: int
    bins: Array | None = None
    bin_counts: Array | None = None
    axis: int | None = None
    block_size: int | None = None
    block_shape: tuple[int, ...] | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Statistics):
            return NotImplemented
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def merge(self, other: "Statistics") -> "Statistics":
        """The statistics of both together. Any split and any order give the same.

        They have a histogram if both do.
        """
        self._check_alike(other, "merge")
        parts = [(s.bins, s.bin_counts) for s in (self, other)]
        whole = [
            (bins, counts) for bins, counts in parts if bins is not None and counts is not None
        ]
        bins, bin_counts = sum_histograms(whole) if len(whole) == len(parts) else (None, None)
        # Adding zero drops the sign of a zero, which would depend on the order.
        return dataclasses.replace(
            self,
            min=np.asarray(np.minimum(self.min, other.min) + np.float32(0)),
            max=np.asarray(np.maximum(self.max, other.max) + np.float32(0)),
            bins=bins,
            bin_counts=bin_counts,
            **{name: getattr(self, name) + getattr(other, name) for name in _COUNTS},
        )

    def distance(self, other: "Statistics") -> Array:
        """The Kolmogorov–Smirnov distance of each group's finite values, from 0 to 1.

        It is taken at the edges of the bins, so it falls short of that of the values themselves by
        at most the largest share that both sides have in one bin. A group with no finite value is
        at 0 from another such, and at 1 from any other. The result has the shape of `min`.
        """
        self._check_alike(other, "be compared")
        sides = []
        for side, one_hot in ((self, [1, 0]), (other, [0, 1])):
            if side.bins is None or side.bin_counts is None:
                raise ArgumentError(
                    "a distance needs the histograms of both sides; observe without range_only"
                )
            sides.append((_in_order_of_value(side.bins), np.outer(side.bin_counts, one_hot)))
        bins, counts = sum_histograms(sides)
        groups, totals = bins // BINS_PER_GROUP, np.zeros((self.min.size, 2), np.int64)
        np.add.at(totals, groups, counts)
        below = counts.cumsum(0) - (totals.cumsum(0) - totals)[groups]
        shares, result = below / np.maximum(totals, 1)[groups], np.zeros(self.min.size)
        np.maximum.at(result, groups, np.abs(shares[:, 0] - shares[:, 1]))
        return result.reshape(self.min.shape)

    def save(self, path: FilePath) -> None:
        """Writes a JSON file that every client and the command line can load."""
        _json_file.save(path, self.to_json())

    @classmethod
    def load(cls, path: FilePath) -> "Statistics":
        """Reads a file written by `save`, another client or the command line."""
        return _json_file.load(path, cls.from_json)

    def to_json(self) -> str:
        """The text that `save` writes."""
        empty = self.min > self.max
        fields = vars(self) | {"parameter_shape": self.min.shape}
        fields |= {name: np.ma.array(fields[name], mask=empty) for name in ("min", "max")}
        return _json_file.dumps(_FORMAT, {key: fields[key] for key in _KEYS})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Statistics":
        """Reads the text of such a file."""
        return _from_fields(_json_file.loads(text, _FORMAT))

    def _check_alike(self, other: object, verb: str) -> None:
        if not isinstance(other, Statistics):
            raise ArgumentError(f"other is a {type(other).__name__}, but must be Statistics")
        if self._groups() != other._groups():
            raise ArgumentError(
                f"statistics of {self._groups()} cannot {verb} with those of {other._groups()}"
            )

    def _groups(self) -> str:
        given = (f", {k}={v}" for k, v in granularity(self).items() if v is not None)
        return f"shape {list(self.min.shape)}{''.join(given)}"


def granularity(groups: Statistics | Encoding) -> dict[str, Any]:
    """The fields of statistics or of an encoding that say which elements form a group."""
    return {name: getattr(groups, name) for name in _GROUPS}


def sum_histograms(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Joins pairs of bins and counts into one whose bins ascend, none twice."""
    bins, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    # The stable sort merges runs that are already in order.
    order = np.argsort(bins, kind="stable")
    bins = bins[order]
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    return bins[starts], np.add.reduceat(counts[order], starts)


def _in_order_of_value(bins: Array) -> Array:
    """Renumbers each group's bins: the negative ones run backwards, and the two zeros are one."""
    return np.where(bins & _SIGN, bins - 2 * (bins % _SIGN), bins + _SIGN)


def _from_fields(fields: dict[str, Any]) -> Statistics:
    if unknown := sorted(fields.keys() - _KEYS):
        raise ArgumentError(
            f"statistics have no field {unknown[0]!r}; they have {', '.join(_KEYS)}"
        )
    groups = Encoding("float32", **{name: fields.get(name) for name in _GROUPS})
    shape = as_shape(fields.get("parameter_shape"), "parameter_shape")
    count, nan_count, infinite_count = (as_int(fields.get(name), name) for name in _COUNTS)
    if min(nan_count, infinite_count, finite := count - nan_count - infinite_count) < 0:
        raise ArgumentError(
            f"count is {count}, nan_count {nan_count} and infinite_count {infinite_count}, "
            "but the last two must be parts of the first"
        )
    low = _read_ends(fields, "min", shape, math.inf)
    high = _read_ends(fields, "max", shape, -math.inf)
    sound = np.isfinite(low) & np.isfinite(high) & (low <= high)
    if (wrong := np.flatnonzero(~sound & ~(np.isposinf(low) & np.isneginf(high)))).size:
        raise ArgumentError(
            f"group {wrong[0]} has min {low.flat[wrong[0]]} and max {high.flat[wrong[0]]}, "
            "but they must be finite and in order, or both null"
        )
    histogram = _read_histogram(fields, low.size, finite)
    return Statistics(
        low, high, count, nan_count, infinite_count, *histogram, **granularity(groups)
    )


def _read_ends(fields: dict[str, Any], name: str, shape: tuple[int, ...], empty: float) -> Array:
    if not isinstance(values := fields.get(name), list):
        raise ArgumentError(f"{name} must be a list with a value for each group")
    array = as_array([empty if value is None else value for value in values], name)
    if array.size != math.prod(shape) or len(shape) > 8:
        raise ArgumentError(f"{name} has {array.size} values, but parameter_shape is {list(shape)}")
    with np.errstate(over="ignore"):
        return array.astype("<f4").reshape(shape)


def _read_histogram(
    fields: dict[str, Any], groups: int, finite: int
) -> tuple[Array, Array] | tuple[None, None]:
    if fields.get("bins") is None and fields.get("bin_counts") is None:
        return None, None
    bins, counts = (
        as_integers(fields.get(name), np.dtype(np.int64), name).ravel()
        for name in ("bins", "bin_counts")
    )
    if bins.size != counts.size:
        raise ArgumentError(f"bins has {bins.size} values, but bin_counts has {counts.size}")
    end = groups * BINS_PER_GROUP
    if (bins < 0).any() or (np.diff(bins, prepend=-1, append=end) <= 0).any():
        raise ArgumentError(f"bins must ascend, none twice, from 0 to at most {end - 1}")
    if (counts <= 0).any() or counts.sum() != finite:
        raise ArgumentError(f"bin_counts must be positive and add up to the {finite} finite values")
    return bins, counts
