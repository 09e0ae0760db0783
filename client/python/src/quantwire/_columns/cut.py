"""What is done to each vector before it is observed or quantized."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from .._arguments import Array, as_bool, as_shape
from .._errors import ArgumentError
from .schema import Shape

Extent = int | Sequence[int] | None


@dataclasses.dataclass(init=False)
class Cut:
    """A slice of each vector, and whether that is then brought to length 1."""

    begin: Shape | None
    size: Shape | None
    unit_length: bool

    def __init__(self, begin: Extent = None, size: Extent = None, unit_length: bool = False):
        self.begin = None if begin is None else as_shape(begin, "begin")
        self.size = None if size is None else as_shape(size, "size")
        self.unit_length = as_bool(unit_length, "unit_length")

    @property
    def options(self) -> dict[str, Any]:
        """The arguments with which a client does the rest, after `apply`."""
        return {"unit_length": True} if self.unit_length else {}

    def shape_after(self, shape: Shape) -> Shape:
        """What is left of vectors of `shape`. Refuses a slice that does not fit in them."""
        for name, value in (("begin", self.begin), ("size", self.size)):
            if value is not None and len(value) != len(shape):
                raise ArgumentError(
                    f"{name} is {list(value)}, but the slice is of each vector, whose shape is "
                    f"{list(shape)}; give a number for each of those axes, and none for the rows"
                )
        begin = self.begin or (0,) * len(shape)
        size = self.size or tuple(n - b for n, b in zip(shape, begin, strict=True))
        if not all(0 < s <= n - b for n, b, s in zip(shape, begin, size, strict=True)):
            raise ArgumentError(
                f"begin is {list(begin)} and size {list(size)}, but the slice must hold a value, "
                f"and lie inside vectors of shape {list(shape)}"
            )
        return size

    def shape_before(self, width: int) -> Shape:
        """A shape that the slice fits in, with `width` values left where it names no size."""
        size = self.size or (width,)
        return (sum((self.begin or ())[:1]) + size[0], *size[1:])

    def arguments(self, shape: Shape) -> dict[str, Any]:
        """The slice as a client takes it, for rows that together have `shape`."""
        if self.begin is None and self.size is None:
            return {}
        size = self.shape_after(shape[1:])
        return {"begin": (0, *(self.begin or (0,) * len(size))), "size": (shape[0], *size)}

    def apply(self, rows: Array) -> Array:
        """The slice of each row, as a view, so that the rest never travels to a server."""
        size = self.shape_after(rows.shape[1:])
        begin = self.begin or (0,) * len(size)
        index = [slice(None), *(slice(b, b + s) for b, s in zip(begin, size, strict=True))]
        return rows[tuple(index)]
