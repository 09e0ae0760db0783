"""What `Client.observe` finds."""

import dataclasses

import numpy as np

from ._arguments import Array
from ._errors import ArgumentError


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """The range of each group of one or more tensors.

    Attributes:
        min: Each group's smallest finite value; +inf if it has none.
        max: Each group's largest finite value; -inf if it has none.
        count: The elements seen.
        nan_count: Elements that were NaN.
        infinite_count: Elements that were infinite.
        axis: The groups, as in `Encoding`.
        block_size: Likewise.
        block_shape: Likewise.
    """

    min: Array
    max: Array
    count: int
    nan_count: int
    infinite_count: int
    axis: int | None = None
    block_size: int | None = None
    block_shape: tuple[int, ...] | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Statistics):
            return NotImplemented
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def merge(self, other: "Statistics") -> "Statistics":
        """The statistics of both together. Any split and any order give the same."""
        if not isinstance(other, Statistics):
            raise ArgumentError(f"other is a {type(other).__name__}, but must be Statistics")
        if self._groups() != other._groups():
            raise ArgumentError(
                f"statistics of {self._groups()} cannot merge with those of {other._groups()}"
            )
        return dataclasses.replace(
            self,
            min=np.asarray(np.minimum(self.min, other.min)),
            max=np.asarray(np.maximum(self.max, other.max)),
            count=self.count + other.count,
            nan_count=self.nan_count + other.nan_count,
            infinite_count=self.infinite_count + other.infinite_count,
        )

    def _groups(self) -> str:
        given = (f", {k}={v}" for k, v in granularity(self).items() if v is not None)
        return f"shape {list(self.min.shape)}{''.join(given)}"


def granularity(groups: object) -> dict[str, object]:
    """The fields of statistics or of an encoding that say which elements form a group."""
    return {name: getattr(groups, name) for name in ("axis", "block_size", "block_shape")}
