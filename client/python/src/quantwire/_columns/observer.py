"""Finds the statistics of a column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from .._arguments import Array, as_bool
from .._client import Client
from .._encoding import Encoding
from .._errors import ArgumentError
from .._statistics import Statistics, granularity
from . import vectors
from .cut import Cut
from .schema import Shape


class Observer:
    """Finds the statistics of the parts of a column, in the groups of an encoding."""

    def __init__(self, shape: Shape | None, cut: Cut, groups: Encoding, range_only: bool) -> None:
        if shape is None:
            raise ArgumentError("it holds no vector, and so no finite value to calibrate on")
        if rows_in_a_group(groups, shape):
            raise ArgumentError(
                "axis 0 counts the rows, so these groups would differ from batch to batch; "
                "use no axis for one group, or axis=1 for one for each dimension"
            )
        self._shape, self._cut = shape, cut
        self._options: dict[str, Any] = granularity(groups) | cut.options
        self._options["range_only"] = as_bool(range_only, "range_only")

    def observe(self, client: Client, parts: Iterable[pa.Array]) -> Statistics:
        """The statistics of consecutive parts together."""

        def of(values: Array) -> Statistics:
            return client.observe(self._cut.apply(values), **self._options)

        total, first = of(np.empty((0, *self._shape), np.float32)), 0
        for part in parts:
            rows = vectors.Rows(part, first)
            total = total.merge(of(rows.read(rows.array, self._shape)))
            first += len(part)
        return total


def rows_in_a_group(encoding: Encoding, shape: Shape) -> int:
    """How many rows share their parameters; 0 for all."""
    if encoding.block_shape:
        return encoding.block_shape[0]
    if encoding.axis in (0, -1 - len(shape)):
        return encoding.block_size or 1
    return 1 if encoding.block_size else 0
