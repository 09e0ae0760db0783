"""Checks the arguments of a conversion, and remembers those that were sound."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arguments import Array, as_array, as_bool, as_float32
from ._backend import Conversion
from ._dtypes import WHOLE, data_type
from ._encoding import MAX_HEADER_VALUES, arranged, as_encoding, parameter_shape, parameters_of
from ._errors import ArgumentError
from ._normalization import KEYWORDS, as_normalization
from ._source import Source

# The room for conversions. Each takes the number of its parameter values, and for what a backend
# prepares, that of its elements within these bounds.
_ROOM, _LEAST, _MOST = 1 << 20, 1 << 10, 1 << 14
_FREED_AT_A_TIME = 4


class Conversions:
    """Checking takes longer than converting a small tensor, so it is done once for like calls."""

    def __init__(self) -> None:
        # With each, the objects whose id is in its key: while held, no other can take that id.
        self._known: dict[object, tuple[Conversion, object]] = {}
        self._room = _ROOM
        # Freed a few at a time, since all at once would hold an event loop up.
        self._forgotten: dict[object, tuple[Conversion, object]] = {}

    def find(
        self, x: Any, dtype: Any, fields: Any, unscaled: bool, measure_error: bool
    ) -> Conversion | None:
        """What an earlier call with these arguments and no slice asked for, if it is remembered."""
        try:
            return self._known[_key(x, dtype, fields, unscaled, measure_error)][0]
        except (KeyError, TypeError):  # The latter for a list or an array among the fields.
            return None

    def check(
        self,
        x: Any,
        dtype: Any,
        fields: Any,
        begin: Sequence[int] | None,
        size: Sequence[int] | None,
        unscaled: bool,
        measure_error: bool,
    ) -> Conversion:
        """What a call with these arguments asks for. `x` is an array or a `QuantizedTensor`."""
        of_target = dict(fields)
        asked = {name: of_target.pop(name) for name in KEYWORDS if name in fields}
        normalization = as_normalization(len(x.shape), **asked) if asked else None
        source, target = Source(x, begin, size, normalization), as_encoding(dtype, **of_target)
        source.check_parameters("source", source.encoding)
        source.check_parameters("target", target)
        arranged(parameters_of(target), parameter_shape(target, source.result_shape()))
        conversion = Conversion(
            target,
            source.begin,
            source.size,
            unscaled,
            as_bool(measure_error, "measure_error"),
            normalization,
        )
        arrays = (*parameters_of(source.encoding).values(), *parameters_of(target).values())
        if (
            begin is None
            and size is None
            and all(map(is_key, of_target.values()))
            and all(np.size(value) <= MAX_HEADER_VALUES for value in asked.values())
            and all(array.size <= MAX_HEADER_VALUES for array in arrays)
        ):
            if self._room <= 0:
                self._forgotten, self._known, self._room = self._known, {}, _ROOM
            if self._forgotten:
                with contextlib.suppress(KeyError):
                    for _ in range(_FREED_AT_A_TIME):
                        self._forgotten.popitem()
            self._room -= min(max(source.count, _LEAST), _MOST) + sum(
                array.size for array in arrays
            )
            key = _key(x, dtype, fields, unscaled, measure_error)
            self._known[key] = conversion, (source.encoding, dtype)
        return conversion


def _key(x: Any, dtype: Any, fields: Any, unscaled: bool, measure_error: bool) -> object:
    key = (
        x.shape,
        x.dtype if type(x) is np.ndarray else (x.data.dtype, x.data.size, id(x.encoding)),
        dtype if type(dtype) is str else id(dtype),
        unscaled,
        measure_error is False or id(measure_error),
    )
    if not fields:
        return key
    if "mean" in fields or "std" in fields:
        fields = fields | {name: _contents(fields.get(name), name) for name in ("mean", "std")}
    return (key, *fields.items(), *map(type, fields.values()))


def _contents(value: Any, name: str) -> object:
    """A key for what an array holds now."""
    if value is None:
        return None
    array = as_array(value, name)
    return array.dtype, array.shape, array.tobytes()


def is_key(value: Any) -> bool:
    """Whether whatever equals `value`, and has its type, gives the same result."""
    if type(value) in (float, np.float32, np.float64):
        # 0.0 equals -0.0, and so does every subnormal in a process that flushes them.
        return bool(abs(value) >= 2.0**-126)
    return type(value) in (str, int, bool, type(None))


def weighted(conversion: Conversion, importance: Any, x: Any) -> Conversion:
    """The conversion with a weight for each column. The kernels judge their number and values."""
    weights = as_float32(as_array(importance, "importance"))
    if not weights.size:
        raise ArgumentError("importance is empty, but needs a value for each column")
    # It travels flat, so only the client can see that it was transposed.
    shape = conversion.source(x).result_shape()
    lengths = [length for length in weights.shape if length != 1]
    if len(lengths) > 1 and (lengths[-1],) != shape[-1:]:
        raise ArgumentError(
            f"importance has shape {list(weights.shape)}, but its last axis must be as long as "
            f"that of shape {list(shape)}"
        )
    return dataclasses.replace(conversion, importance=weights.ravel())


def as_out(value: Any, conversion: Conversion, x: Any) -> Array:
    """The caller's array for the result, checked as far as is possible before the call."""
    out, dtype = as_array(value, "out"), conversion.target.dtype
    copied = out is not value and not np.may_share_memory(out, as_array(value, "out")) and out.size
    if copied or not (out.flags.writeable and out.flags.c_contiguous):
        raise ArgumentError("out must be a writable, C-contiguous array")
    if np.may_share_memory(out, x if type(x) is np.ndarray else x.data):
        raise ArgumentError("out overlaps the input, but must be apart from it")
    if out.dtype != (needed := data_type(dtype)):
        raise ArgumentError(f"out has dtype {out.dtype}, but {dtype!r} needs {needed}")
    sliced = conversion.begin or conversion.size
    shape = conversion.source(x).result_shape() if sliced else x.shape
    if dtype in WHOLE and out.shape != shape:
        raise ArgumentError(f"out has shape {list(out.shape)}, but the result has {list(shape)}")
    return out
