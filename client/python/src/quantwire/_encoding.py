"""Everything needed to read or write a tensor's codes."""

import dataclasses
import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _json_file, _wire
from ._arguments import Array, as_array, as_bool, as_float32, as_int, as_integers, as_ints, as_text
from ._errors import ArgumentError
from ._names import profile_name, type_name
from ._paths import FilePath
from .v1 import tensor_pb2

_FLOAT32, _INT32 = np.dtype("<f4"), np.dtype("<i4")
# The arrays that hold a value per group, or one for all.
PARAMETERS: dict[str, np.dtype[Any]] = {
    "scale": _FLOAT32,
    "multiplier": _FLOAT32,
    "zero_point": _INT32,
    "offset": _FLOAT32,
    "min": _FLOAT32,
    "max": _FLOAT32,
    "tensor_scale": _FLOAT32,
}
_FLOAT_PARAMETERS = tuple(name for name, dtype in PARAMETERS.items() if dtype == _FLOAT32)
# Longer arrays travel beside the data.
MAX_HEADER_VALUES = 1 << 14

_FORMAT = "quantwire-encoding"


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Encoding:
    """A type, its groups, their parameters and a profile. What is not set is None.

    Attributes:
        dtype: The element type, such as "int8".
        profile: The runtime whose arithmetic to follow; "onnx" by default.
        axis: One group per index of this axis. As in ONNX, it is the axis that is kept.
        block_size: With `axis`, one group per run of this many elements along it.
        block_shape: One group per tile of this shape, where 0 means the whole axis.
        scale: The size of one step of the code, for each group.
        multiplier: In place of `scale` under the "ncnn" profile, which stores the reciprocal.
        zero_point: The code that stands for zero. One value may stand for all groups.
        offset: Subtracted before quantizing and added after dequantizing; likewise.
        min: In place of scale and zero point under the "faiss" and "sentence-transformers"
            profiles, the lower end of each group's range of values.
        max: The upper end of that range.
        clamp: The lowest and the highest code to write.
        symmetric: Whether computed scales centre on zero; true except for unsigned types.
        saturate: Whether float8 overflow becomes the largest finite value; true by default.
        scale_dtype: The type that scales are rounded to before use.
        tensor_scale: For "nvfp4", one value that every scale is divided by.
    """

    dtype: str
    profile: str | None = None
    axis: int | None = None
    block_size: int | None = None
    block_shape: tuple[int, ...] | None = None
    scale: Array | None = None
    multiplier: Array | None = None
    zero_point: Array | None = None
    offset: Array | None = None
    min: Array | None = None
    max: Array | None = None
    clamp: tuple[int, int] | None = None
    symmetric: bool | None = None
    saturate: bool | None = None
    scale_dtype: str | None = None
    tensor_scale: Array | None = None

    def __init__(self, /, dtype: DTypeLike, **fields: Any) -> None:
        # Only what is set goes into the instance.
        vars(self)["dtype"] = _read_type(dtype, "dtype")
        for name, value in fields.items():
            if name not in _READERS:
                raise ArgumentError(
                    f"an encoding has no field {name!r}; it has dtype, {', '.join(_READERS)}"
                )
            if value is not None:
                vars(self)[name] = _READERS[name](value, name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Encoding):
            return NotImplemented
        return vars(self).keys() == vars(other).keys() and all(
            np.array_equal(value.ravel(), vars(other)[name].ravel(), equal_nan=True)
            if name in PARAMETERS
            else value == vars(other)[name]
            for name, value in vars(self).items()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, which makes the arrays read-only again.
        return functools.partial(Encoding, **vars(self)), ()

    def __repr__(self) -> str:
        with np.printoptions(threshold=6):
            return f"Encoding({', '.join(f'{k}={v!r}' for k, v in _in_order(self).items())})"

    def save(self, path: FilePath) -> None:
        """Writes a JSON file that every client and the command line can load."""
        _json_file.save(path, self.to_json())

    @classmethod
    def load(cls, path: FilePath) -> "Encoding":
        """Reads a file written by `save`, another client or the command line."""
        return _json_file.load(path, cls.from_json)

    def to_json(self) -> str:
        """The text that `save` writes."""
        return _json_file.dumps(_FORMAT, _in_order(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Encoding":
        """Reads the text of such a file."""
        fields = _json_file.loads(text, _FORMAT)
        fields.pop("shape", None)
        return Encoding(as_text(fields.pop("dtype", None), "dtype"), **fields)


def _in_order(encoding: Encoding) -> dict[str, Any]:
    return {name: vars(encoding)[name] for name in ("dtype", *_READERS) if name in vars(encoding)}


def _read_parameter(value: ArrayLike, name: str) -> Array:
    array, dtype = as_array(value, name), PARAMETERS[name]
    # Its owner could still change it, so only a long, read-only array is taken as it is.
    fixed = array.size > MAX_HEADER_VALUES and not array.flags.writeable
    if not (fixed and array.dtype == dtype and array.flags.c_contiguous):
        array = as_integers(array, dtype, name) if dtype.kind == "i" else as_float32(array)
        array.flags.writeable = False
    return array


def _read_type(value: Any, name: str) -> str:
    return as_text(type_name(value, name), name)


def _read_profile(value: Any, name: str) -> str:
    return profile_name(as_text(value, name))


def _read_clamp(value: Any, name: str) -> tuple[int, ...]:
    clamp = as_ints(value, name, bits=32)
    if len(clamp) != 2:
        raise ArgumentError(f"{name} is {list(clamp)}, but must be a low and a high code")
    return clamp


_READERS: dict[str, Any] = {
    "profile": _read_profile,
    "axis": as_int,
    "block_size": as_int,
    "block_shape": as_ints,
    **dict.fromkeys(PARAMETERS, _read_parameter),
    "clamp": _read_clamp,
    "symmetric": as_bool,
    "saturate": as_bool,
    "scale_dtype": _read_type,
}


def as_encoding(base: Encoding | DTypeLike, **fields: Any) -> Encoding:
    """A type or an encoding, with each of `fields` that is not None set in it."""
    if not isinstance(base, Encoding):
        return Encoding(base, **fields)
    given = {name: value for name, value in fields.items() if value is not None}
    return Encoding(**vars(base) | given) if given else base


def with_parameters(encoding: Encoding, arrays: dict[str, Array]) -> Encoding:
    """Sets arrays that are already read-only and of their right types."""
    result = Encoding.__new__(Encoding)
    vars(result).update(vars(encoding), **arrays)
    return result


def parameters_of(encoding: Encoding) -> dict[str, Array]:
    """The parameter arrays that are set."""
    return {name: value for name, value in vars(encoding).items() if name in PARAMETERS}


def check_tensor_scale(side: str, encoding: Encoding) -> None:
    """A server that lacks the field would ignore it, though it refuses the one type that has it."""
    if encoding.tensor_scale is not None and encoding.dtype != "nvfp4":
        raise ArgumentError(
            f"{side}.tensor_scale is given, but {encoding.dtype} takes none; only nvfp4 does"
        )


def read_arrays(raw: dict[str, Any]) -> dict[str, Array]:
    """Parameter arrays as read-only views of their bytes."""
    return {
        name: np.frombuffer(memoryview(values).toreadonly(), PARAMETERS[name])
        for name, values in raw.items()
    }


def parameter_shape(encoding: Encoding, shape: Sequence[int]) -> tuple[int, ...]:
    """The shape of the groups of a tensor; () also where the kernels will refuse them."""
    axis, tile = encoding.axis, encoding.block_shape
    if axis is not None and -len(shape) <= axis < len(shape):
        if encoding.block_size is None:
            return (shape[axis],)
        tile = tuple(
            encoding.block_size if i == axis % len(shape) else 1 for i in range(len(shape))
        )
    if not tile or len(tile) != len(shape) or min(tile) < 0:
        return ()
    return tuple(-(-n // size) if size else 1 for n, size in zip(shape, tile, strict=True))


def arranged(arrays: dict[str, Array], groups: tuple[int, ...]) -> dict[str, Array]:
    """Gives parameter arrays the shape of their groups, and a value that stands for all none.

    The wire carries them flat, so only the client can see that one was transposed.
    """
    result = {}
    for name, array in arrays.items():
        if array.shape == groups:
            result[name] = array
        elif array.size == math.prod(groups):
            lengths = [n for n in array.shape if n != 1]
            if len(lengths) > 1 and lengths != [n for n in groups if n != 1]:
                raise ArgumentError(
                    f"{name} has shape {list(array.shape)}, but its groups have {list(groups)}"
                )
            result[name] = array.reshape(groups)
        else:
            result[name] = array.reshape(()) if array.size == 1 else array
    return result


def write_encoding(
    encoding: Encoding, message: tensor_pb2.Encoding, without: Collection[str] = ()
) -> None:
    """Fills an empty message."""
    for name, value in vars(encoding).items():
        if name in without:
            continue
        if name in PARAMETERS:
            if value.size > 64 and name in _FLOAT_PARAMETERS:
                message.MergeFromString(_wire.serialize(tensor_pb2.Encoding, **{name: value}))
            else:
                getattr(message, name).extend(value.ravel().tolist())
        elif name == "block_shape":
            message.block_shape.extend(value)
        elif name == "clamp":
            message.clamp.SetInParent()
            message.clamp.low, message.clamp.high = value
        else:
            setattr(message, name, value)


def read_fields(message: tensor_pb2.Encoding) -> dict[str, Any]:
    """The arguments of `Encoding` that a message sets."""
    fields = {"dtype": ""} | {field.name: value for field, value in message.ListFields()}
    if "clamp" in fields:
        fields["clamp"] = (message.clamp.low, message.clamp.high)
    return fields


def parse_fields(data: bytes | memoryview) -> dict[str, Any]:
    """As `read_fields`, for a serialized message that may have long arrays."""
    message, arrays = _wire.parse(tensor_pb2.Encoding, data, *_FLOAT_PARAMETERS)
    fields = read_fields(message)
    if message.zero_point:
        fields["zero_point"] = np.fromiter(message.zero_point, _INT32)
    return fields | {name: np.frombuffer(bytes(raw), _FLOAT32) for name, raw in arrays.items()}
