"""A tensor about to be converted, read a piece at a time whatever its layout in memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._arguments import Array, as_array, as_ints
from ._dtypes import BYTE, FLOATS, data_type
from ._encoding import Encoding, check_tensor_scale, parameters_of
from ._errors import ArgumentError
from ._normalization import Normalization
from ._tensor import QuantizedTensor

_COPY_BLOCK, _CACHE_LINE = 256 << 10, 64
_PLAIN = {name: Encoding(name) for name in FLOATS}
# What is normalized need not be widened first.
_NORMALIZABLE = _PLAIN | {name: Encoding(name) for name in ("int8", "uint8", "int16", "uint16")}


def copy_values(out: Array, values: Array) -> None:
    """`out[...] = values`, whatever their types."""
    np.copyto(out, values, casting="unsafe")


_Copy = Callable[[Array, Array], None]


class Source:
    """The input of a call, with its slice and its normalization. Positions count wire bytes."""

    def __init__(
        self,
        x: Any,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        normalization: Normalization | None = None,
    ) -> None:
        if isinstance(x, QuantizedTensor):
            self.array, self.shape, self.encoding = x.data, x.shape, x.encoding
        else:
            self.array = as_array(x, "x")
            self.shape = self.array.shape
            # Numbers of any other type, such as integers, are read as float32.
            known = _NORMALIZABLE if normalization else _PLAIN
            self.encoding = known.get(self.array.dtype.type.__name__) or _PLAIN["float32"]
        self.begin = () if begin is None else as_ints(begin, "begin")
        self.size = () if size is None else as_ints(size, "size")
        self.normalization = normalization
        self.count = math.prod(self.shape)
        self._dtype = data_type(self.encoding.dtype)
        self.nbytes = self.array.size * self._dtype.itemsize
        # The array's own memory, where that is already what the wire wants.
        self.raw: Array | None = None
        if self.array.flags.c_contiguous and self.array.dtype == self._dtype:
            self.raw = self.array.ravel().view(BYTE)

    def whole_elements(self, nbytes: int) -> int:
        """Rounds the length of a piece down, but not to nothing."""
        return max(nbytes - nbytes % self._dtype.itemsize, self._dtype.itemsize)

    def read(self, start: int, stop: int) -> Array:
        """A piece, copied only if it must be."""
        if self.raw is not None:
            return self.raw[start:stop]
        piece = np.empty(stop - start, BYTE)
        self.read_into(start, piece)
        return piece

    def read_into(self, start: int, piece: Array, copy: _Copy = copy_values) -> None:
        """Fills `piece` with the bytes from `start` on. `copy` moves those that lie apart."""
        if self.raw is not None:
            copy_bytes(self.raw[start : start + piece.size], piece)
        else:
            _copy_flat(self.array, start // self._dtype.itemsize, piece.view(self._dtype), copy)

    def result_shape(self) -> tuple[int, ...]:
        """The shape after the slice, or the tensor's own where the kernels will refuse that."""
        if not self.begin and not self.size:
            return self.shape
        return tuple(size for _, size in self._slice())

    def check_parameters(self, side: str, encoding: Encoding) -> None:
        """Refuses arrays that a backend could take for none, such as an empty one for groups."""
        check_tensor_scale(side, encoding)
        for name, values in parameters_of(encoding).items():
            if not values.size and all(self.result_shape()):
                raise ArgumentError(f"{side}.{name} is empty, but needs a value for each group")

    def kept_before(self, position: int) -> int:
        """How many of the first `position` elements lie inside the slice."""
        kept, inner, inner_kept = 0, self.count, math.prod(self.result_shape())
        if position >= self.count or not inner_kept:
            return inner_kept
        for length, (begin, size) in zip(self.shape, self._slice(), strict=True):
            inner, inner_kept = inner // length, inner_kept // size
            index, position = divmod(position, inner)
            kept += min(max(index - begin, 0), size) * inner_kept
            if not begin <= index < begin + size:
                break
        return kept

    def _slice(self) -> list[tuple[int, int]]:
        begin = self.begin or (0,) * len(self.shape)
        size = self.size or tuple(n - b for n, b in zip(self.shape, begin, strict=False))
        if len(begin) == len(size) == len(self.shape) and all(
            0 <= b <= b + s <= n for b, s, n in zip(begin, size, self.shape, strict=True)
        ):
            return list(zip(begin, size, strict=True))
        return [(0, length) for length in self.shape]


def copy_bytes(source: Array, out: Array) -> None:
    """`out[:] = source`, in blocks that glibc writes without first reading them into the cache."""
    whole = out.size - out.size % _COPY_BLOCK if out.size > 2 * _COPY_BLOCK else 0
    if whole:
        blocks, out_blocks = (array[:whole].reshape(-1, _COPY_BLOCK) for array in (source, out))
        # numpy would join neighbouring blocks into one copy.
        out_blocks[::2], out_blocks[1::2] = blocks[::2], blocks[1::2]
    out[whole:] = source[whole:]


def _copy_flat(array: Array, start: int, out: Array, copy: _Copy) -> None:
    """`out[:] = array.flat[start : start + out.size]`, at the speed of numpy's block copies."""
    if not out.size:
        return
    if array.ndim <= 1:
        copy(out, array.reshape(-1)[start : start + out.size])
        return
    row_size = array.size // len(array)
    row, within = divmod(start, row_size)
    if within:
        head = min(row_size - within, out.size)
        _copy_flat(array[row], within, out[:head], copy)
        row, out = row + 1, out[head:]
    rows = array[row : row + out.size // row_size]
    if rows.size and abs(rows.strides[-1]) > max(abs(rows.strides[0]), _CACHE_LINE):
        # Transposed: gathered in its own order first, it is turned within the cache.
        rows = rows.copy("K")
    copy(out[: rows.size].reshape(rows.shape), rows)
    if rows.size < out.size:
        _copy_flat(array[row + len(rows)], 0, out[rows.size :], copy)
