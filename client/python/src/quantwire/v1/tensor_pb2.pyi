from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Clamp(_message.Message):
    __slots__ = ["high", "low"]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    high: int
    low: int
    def __init__(self, low: _Optional[int] = ..., high: _Optional[int] = ...) -> None: ...

class Encoding(_message.Message):
    __slots__ = ["axis", "block_shape", "block_size", "clamp", "dtype", "max", "min", "multiplier", "offset", "profile", "saturate", "scale", "scale_dtype", "symmetric", "tensor_scale", "zero_point"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    BLOCK_SHAPE_FIELD_NUMBER: _ClassVar[int]
    BLOCK_SIZE_FIELD_NUMBER: _ClassVar[int]
    CLAMP_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    SATURATE_FIELD_NUMBER: _ClassVar[int]
    SCALE_DTYPE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SYMMETRIC_FIELD_NUMBER: _ClassVar[int]
    TENSOR_SCALE_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    axis: int
    block_shape: _containers.RepeatedScalarFieldContainer[int]
    block_size: int
    clamp: Clamp
    dtype: str
    max: _containers.RepeatedScalarFieldContainer[float]
    min: _containers.RepeatedScalarFieldContainer[float]
    multiplier: _containers.RepeatedScalarFieldContainer[float]
    offset: _containers.RepeatedScalarFieldContainer[float]
    profile: str
    saturate: bool
    scale: _containers.RepeatedScalarFieldContainer[float]
    scale_dtype: str
    symmetric: bool
    tensor_scale: _containers.RepeatedScalarFieldContainer[float]
    zero_point: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dtype: _Optional[str] = ..., profile: _Optional[str] = ..., axis: _Optional[int] = ..., block_size: _Optional[int] = ..., block_shape: _Optional[_Iterable[int]] = ..., scale: _Optional[_Iterable[float]] = ..., multiplier: _Optional[_Iterable[float]] = ..., zero_point: _Optional[_Iterable[int]] = ..., offset: _Optional[_Iterable[float]] = ..., clamp: _Optional[_Union[Clamp, _Mapping]] = ..., symmetric: bool = ..., saturate: bool = ..., scale_dtype: _Optional[str] = ..., min: _Optional[_Iterable[float]] = ..., max: _Optional[_Iterable[float]] = ..., tensor_scale: _Optional[_Iterable[float]] = ...) -> None: ...

class Parameters(_message.Message):
    __slots__ = ["max", "min", "multiplier", "offset", "scale", "tensor_scale", "zero_point"]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_SCALE_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    max: _containers.RepeatedScalarFieldContainer[float]
    min: _containers.RepeatedScalarFieldContainer[float]
    multiplier: _containers.RepeatedScalarFieldContainer[float]
    offset: _containers.RepeatedScalarFieldContainer[float]
    scale: _containers.RepeatedScalarFieldContainer[float]
    tensor_scale: _containers.RepeatedScalarFieldContainer[float]
    zero_point: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, scale: _Optional[_Iterable[float]] = ..., multiplier: _Optional[_Iterable[float]] = ..., zero_point: _Optional[_Iterable[int]] = ..., offset: _Optional[_Iterable[float]] = ..., min: _Optional[_Iterable[float]] = ..., max: _Optional[_Iterable[float]] = ..., tensor_scale: _Optional[_Iterable[float]] = ...) -> None: ...

class QuantizedTensor(_message.Message):
    __slots__ = ["data", "encoding", "narrow_scale", "shape"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    NARROW_SCALE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    encoding: Encoding
    narrow_scale: bytes
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., encoding: _Optional[_Union[Encoding, _Mapping]] = ..., data: _Optional[bytes] = ..., narrow_scale: _Optional[bytes] = ...) -> None: ...
