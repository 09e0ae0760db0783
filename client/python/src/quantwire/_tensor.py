"""A tensor of codes, with all that is needed to read them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike, DTypeLike

from . import _wire
from ._arguments import Array, as_array, as_integers, as_shape
from ._dtypes import BIT, BYTE, NARROW_SCALES, PACKINGS, WHOLE, data_shape, data_type, numpy_type
from ._encoding import (
    Encoding,
    arranged,
    as_encoding,
    parameter_shape,
    parameters_of,
    parse_fields,
    with_parameters,
    write_encoding,
)
from ._errors import ArgumentError
from ._report import Report, ReportFields
from .v1 import tensor_pb2

_MAX_MESSAGE = (1 << 31) - 1


class QuantizedTensor:
    """Codes, their shape and their encoding.

    Args:
        data: The codes: an array, or raw bytes. Types narrower than a byte, and block formats,
            come packed.
        dtype: A type's name, or a whole `Encoding`.
        shape: The tensor's shape, where it is not that of `data`.
        **fields: Any fields of `Encoding`, such as `scale` and `axis`.

    Attributes:
        data: An array of the tensor's shape where a code fills whole bytes, and of packed uint8
            otherwise: flat, but for "bit", which has a row of bytes for each row.
        shape: The length of each axis.
        encoding: How to read the codes.
    """

    data: Array
    shape: tuple[int, ...]
    encoding: Encoding
    _report_fields: ReportFields

    def __init__(
        self,
        data: ArrayLike | bytes,
        dtype: Encoding | DTypeLike,
        shape: Sequence[int] | None = None,
        **fields: Any,
    ) -> None:
        encoding = as_encoding(dtype, **fields)
        codes = _as_codes(data, encoding.dtype)
        if shape is None and encoding.dtype not in WHOLE:
            raise ArgumentError(
                f"shape is needed for {encoding.dtype!r}; "
                f"only data of {', '.join(WHOLE)} has the tensor's own"
            )
        self.shape = codes.shape if shape is None else as_shape(shape)
        layout = data_shape(encoding.dtype, self.shape, codes.size)
        if codes.size != math.prod(layout):
            unit = "elements" if encoding.dtype in WHOLE else "bytes"
            raise ArgumentError(
                f"data has {codes.size} {unit}, "
                f"but shape {list(self.shape)} needs {math.prod(layout)}"
            )
        self.data = codes.reshape(layout)
        groups = parameter_shape(encoding, self.shape)
        self.encoding = with_parameters(encoding, arranged(parameters_of(encoding), groups))

    @functools.cached_property
    def report(self) -> Report | None:
        """What happened to the values, if this is the result of a call."""
        return Report(*self._report_fields) if hasattr(self, "_report_fields") else None

    @property
    def dtype(self) -> str:
        """The type of the codes, such as "int8"."""
        return self.encoding.dtype

    @property
    def scale(self) -> Array | None:
        """The float32 scales, in the shape of their groups."""
        return self.encoding.scale

    @property
    def zero_point(self) -> Array | None:
        """The int32 zero points, in the shape of their groups or one for all. None means 0."""
        return self.encoding.zero_point

    def __repr__(self) -> str:
        return f"QuantizedTensor(shape={self.shape}, encoding={self.encoding!r})"

    def unpack(self) -> Array:
        """The codes, one to an element, in the tensor's shape.

        Integer types give int8 or uint8, float4 types `ml_dtypes.float4_e2m1fn`, nf4 the
        indices of its levels, and bit 0 or 1.
        """
        if self.dtype in WHOLE:
            return self.data
        if self.dtype == BIT:
            order: Any = "little" if self.encoding.profile == "faiss" else "big"
            width = math.prod(self.shape[-1:])
            return np.unpackbits(self.data, -1, width, bitorder=order).reshape(self.shape)
        if self.dtype not in PACKINGS:
            names = ", ".join((*PACKINGS, BIT))
            raise ArgumentError(f"dtype is {self.dtype!r}, but the types that unpack are {names}")
        bits, unpacked, high_first = PACKINGS[self.dtype]
        count = math.prod(self.shape)
        # Each code moves to the top of a byte of its own, then down with or without its sign.
        shifts = range(0, 8, bits) if high_first else range(8 - bits, -1, -bits)
        codes = np.empty((self.data.size, len(shifts)), np.int8 if unpacked == "int8" else BYTE)
        for place, shift in enumerate(shifts):
            np.left_shift(self.data.ravel(), shift, out=codes.view(BYTE)[:, place])
        codes >>= 8 - bits
        return codes.ravel()[:count].view(numpy_type(unpacked)).reshape(self.shape)

    def to_bytes(self) -> bytes:
        """The `QuantizedTensor` message, which every client reads. It holds up to 2 GiB."""
        message = tensor_pb2.QuantizedTensor(shape=self.shape)
        narrow = self._narrow_scale()
        write_encoding(self.encoding, message.encoding, without=["scale"] if narrow else [])
        if (size := message.ByteSize() + len(narrow) + self.data.nbytes + 12) > _MAX_MESSAGE:
            raise ArgumentError(
                f"the tensor takes {size} bytes, but a Protobuf message holds {_MAX_MESSAGE}; "
                "save its data and its encoding apart"
            )
        data = np.ascontiguousarray(self.data, data_type(self.dtype))
        return _wire.serialize(
            tensor_pb2.QuantizedTensor,
            message.SerializeToString(),
            data=data.ravel().view(BYTE),
            narrow_scale=narrow,
        )

    def _narrow_scale(self) -> bytes:
        """The scales in `scale_dtype`, if that loses nothing: rounding is the kernels' job."""
        if self.encoding.scale_dtype not in NARROW_SCALES or self.scale is None:
            return b""
        with np.errstate(all="ignore"):
            narrow = self.scale.astype(numpy_type(self.encoding.scale_dtype))
            exact = np.array_equal(narrow.astype(np.float32), self.scale, equal_nan=True)
        return narrow.tobytes() if exact else b""

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> "QuantizedTensor":
        """Reads what `to_bytes` wrote, in any language. The codes are a view of `data`."""
        try:
            message, bulk = _wire.parse(
                tensor_pb2.QuantizedTensor,
                memoryview(data).cast("B"),
                *("encoding", "data", "narrow_scale"),
            )
            fields = parse_fields(bulk.get("encoding", b""))
            if not fields["dtype"]:
                raise ValueError("it names no dtype")
            if narrow := bulk.get("narrow_scale"):
                if fields.get("scale_dtype") not in NARROW_SCALES:
                    raise ValueError("it has a narrow_scale, but no narrow scale_dtype")
                fields["scale"] = np.frombuffer(narrow, numpy_type(fields["scale_dtype"]))
            return cls(bulk.get("data", b""), shape=message.shape, **fields)
        except (DecodeError, TypeError, ValueError) as error:
            raise ArgumentError(f"data is not a whole QuantizedTensor message: {error}") from None


def _as_codes(data: Any, name: str) -> Array:
    dtype = data_type(name)
    if isinstance(data, bytes | bytearray | memoryview):
        array = np.frombuffer(data, BYTE)
    else:
        array = as_array(data, "data")
        if array.dtype.type is dtype.type:
            return array
        if name in WHOLE and dtype.kind in "iu":
            return as_integers(array, dtype, "data")
        if array.dtype != BYTE:
            form = f"{dtype.name} or its raw" if name in WHOLE else "packed"
            raise ArgumentError(
                f"data has dtype {array.dtype}, but {name} needs {form} bytes as uint8"
            )
    try:
        return array.view(dtype)
    except ValueError:
        raise ArgumentError(
            f"data has {array.size} bytes, which are not whole elements of {name}"
        ) from None


def result_tensor(
    data: Array, shape: tuple[int, ...], encoding: Encoding, report: ReportFields
) -> QuantizedTensor:
    """Wraps what a backend made, which needs none of the constructor's checks."""
    tensor = QuantizedTensor.__new__(QuantizedTensor)
    tensor.data, tensor.shape, tensor.encoding = data, shape, encoding
    tensor._report_fields = report
    return tensor


def as_quantized(q: Any) -> QuantizedTensor:
    """An argument that has to be codes with their encoding."""
    if not isinstance(q, QuantizedTensor):
        raise ArgumentError(
            f"q is a {type(q).__name__}, but must be a QuantizedTensor, "
            'such as QuantizedTensor(codes, "int8", scale=0.1)'
        )
    return q
