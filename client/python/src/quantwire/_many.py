"""The arguments of a call on a list of tensors."""

import functools
from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

import numpy as np

from ._arguments import Array, as_array, as_bool
from ._backend import Conversion
from ._conversions import Conversions, is_key
from ._encoding import Encoding, as_encoding
from ._errors import ArgumentError
from ._names import type_name
from ._normalization import KEYWORDS
from ._tensor import QuantizedTensor, as_quantized

_SEVERAL = list, tuple, ValuesView, Iterator


class Many:
    """Each tensor and its target are checked only when they are needed, so errors come in order."""

    def __init__(
        self,
        conversions: Conversions,
        xs: Any,
        dtype: Any,
        fields: Any,
        unscaled: bool,
        measure_error: bool,
    ) -> None:
        if type(xs) is not list:
            _check_collection(xs)
        if fields and (names := [name for name in KEYWORDS if name in fields]):
            raise ArgumentError(f"a call on many tensors takes no {names[0]}; quantize does")
        self._xs = list(xs)
        self.count = len(self._xs)
        several = isinstance(dtype, _SEVERAL)
        self._dtypes = list(dtype) if several else [dtype]
        if len(self._dtypes) not in (1, self.count):
            raise ArgumentError(
                f"there are {len(self._dtypes)} targets for {self.count} tensors, "
                "but there must be one, or one for each"
            )
        if len(self._dtypes) == 1:
            if not all(map(is_key, fields.values())):
                # As one object, arrays among the fields are checked once.
                self._dtypes, fields = [as_encoding(self._dtypes[0], **fields)], {}
            self._dtypes *= self.count
        self._conversions, self._fields = conversions, fields
        self._unscaled, self._measure_error = unscaled, as_bool(measure_error, "measure_error")

    def tensor(self, position: int) -> Array | QuantizedTensor:
        """The input there."""
        x = self._xs[position]
        if self._unscaled:
            return as_quantized(x)
        if x.dtype.hasobject if type(x) is np.ndarray else not isinstance(x, QuantizedTensor):
            x = self._xs[position] = as_array(x, "x")
        checked: Array | QuantizedTensor = x
        return checked

    def conversion(self, position: int, x: Array | QuantizedTensor) -> Conversion:
        """What is asked for the tensor there, which is `x`."""
        dtype, fields = self._dtypes[position], self._fields
        if self._unscaled and type(dtype) is not str:
            dtype = type_name(dtype)
        options = self._unscaled, self._measure_error
        known = self._conversions.find(x, dtype, fields, *options)
        return known or self._conversions.check(x, dtype, fields, None, None, *options)


def _check_collection(xs: Any) -> None:
    if isinstance(xs, Mapping):  # Its keys, if they are numbers, would pass for tensors.
        raise ArgumentError(f"the tensors are in a {type(xs).__name__}; give its values()")
    if not np.iterable(xs) or isinstance(xs, str | bytes | bytearray | memoryview):
        raise ArgumentError(f"the tensors are one {type(xs).__name__}, but must be in a list")


def without_parameters(q: QuantizedTensor) -> QuantizedTensor:
    """A stand-in that shares its conversion with all tensors of that type and shape."""
    bare = QuantizedTensor.__new__(QuantizedTensor)
    bare.data, bare.shape, bare.encoding = q.data, q.shape, _bare(q.encoding.dtype)
    return bare


_bare = functools.lru_cache(Encoding)
