from quantwire.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CalibrateRequest(_message.Message):
    __slots__ = ["allow_empty", "method", "percentile", "source", "statistics", "target"]
    ALLOW_EMPTY_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PERCENTILE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    allow_empty: bool
    method: str
    percentile: float
    source: _tensor_pb2.Encoding
    statistics: Statistics
    target: _tensor_pb2.Encoding
    def __init__(self, statistics: _Optional[_Union[Statistics, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ..., method: _Optional[str] = ..., allow_empty: bool = ..., percentile: _Optional[float] = ..., source: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ...) -> None: ...

class CalibrateResponse(_message.Message):
    __slots__ = ["encoding"]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    encoding: _tensor_pb2.Encoding
    def __init__(self, encoding: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ...) -> None: ...

class ConvertHeader(_message.Message):
    __slots__ = ["begin", "cast", "importance", "measure_error", "normalization", "shape", "size", "source", "streamed", "target"]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    CAST_FIELD_NUMBER: _ClassVar[int]
    IMPORTANCE_FIELD_NUMBER: _ClassVar[int]
    MEASURE_ERROR_FIELD_NUMBER: _ClassVar[int]
    NORMALIZATION_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STREAMED_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    begin: _containers.RepeatedScalarFieldContainer[int]
    cast: bool
    importance: _containers.RepeatedScalarFieldContainer[float]
    measure_error: bool
    normalization: Normalization
    shape: _containers.RepeatedScalarFieldContainer[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    source: _tensor_pb2.Encoding
    streamed: _containers.RepeatedScalarFieldContainer[str]
    target: _tensor_pb2.Encoding
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., source: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ..., begin: _Optional[_Iterable[int]] = ..., size: _Optional[_Iterable[int]] = ..., streamed: _Optional[_Iterable[str]] = ..., cast: bool = ..., measure_error: bool = ..., importance: _Optional[_Iterable[float]] = ..., normalization: _Optional[_Union[Normalization, _Mapping]] = ...) -> None: ...

class ConvertManyRequest(_message.Message):
    __slots__ = ["tensors"]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.RepeatedCompositeFieldContainer[ConvertRequest]
    def __init__(self, tensors: _Optional[_Iterable[_Union[ConvertRequest, _Mapping]]] = ...) -> None: ...

class ConvertManyResponse(_message.Message):
    __slots__ = ["results"]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[ConvertResponse]
    def __init__(self, results: _Optional[_Iterable[_Union[ConvertResponse, _Mapping]]] = ...) -> None: ...

class ConvertRequest(_message.Message):
    __slots__ = ["data", "header", "shared_data", "shared_output", "source_parameters", "target_parameters"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    SHARED_DATA_FIELD_NUMBER: _ClassVar[int]
    SHARED_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    TARGET_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: ConvertHeader
    shared_data: SharedSpan
    shared_output: SharedSpan
    source_parameters: _tensor_pb2.Parameters
    target_parameters: _tensor_pb2.Parameters
    def __init__(self, header: _Optional[_Union[ConvertHeader, _Mapping]] = ..., source_parameters: _Optional[_Union[_tensor_pb2.Parameters, _Mapping]] = ..., target_parameters: _Optional[_Union[_tensor_pb2.Parameters, _Mapping]] = ..., shared_output: _Optional[_Union[SharedSpan, _Mapping]] = ..., data: _Optional[bytes] = ..., shared_data: _Optional[_Union[SharedSpan, _Mapping]] = ...) -> None: ...

class ConvertResponse(_message.Message):
    __slots__ = ["data", "header", "parameters", "released", "report", "shared_data"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    SHARED_DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: ResultHeader
    parameters: _tensor_pb2.Parameters
    released: bool
    report: Report
    shared_data: SharedSpan
    def __init__(self, header: _Optional[_Union[ResultHeader, _Mapping]] = ..., parameters: _Optional[_Union[_tensor_pb2.Parameters, _Mapping]] = ..., shared_data: _Optional[_Union[SharedSpan, _Mapping]] = ..., data: _Optional[bytes] = ..., released: bool = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class CreateRegionRequest(_message.Message):
    __slots__ = ["size"]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    size: int
    def __init__(self, size: _Optional[int] = ...) -> None: ...

class CreateRegionResponse(_message.Message):
    __slots__ = ["ticket"]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    ticket: bytes
    def __init__(self, ticket: _Optional[bytes] = ...) -> None: ...

class ErrorReport(_message.Message):
    __slots__ = ["max_error", "mse", "sqnr"]
    MAX_ERROR_FIELD_NUMBER: _ClassVar[int]
    MSE_FIELD_NUMBER: _ClassVar[int]
    SQNR_FIELD_NUMBER: _ClassVar[int]
    max_error: float
    mse: float
    sqnr: float
    def __init__(self, max_error: _Optional[float] = ..., mse: _Optional[float] = ..., sqnr: _Optional[float] = ...) -> None: ...

class GetCapabilitiesRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetCapabilitiesResponse(_message.Message):
    __slots__ = ["isa", "limits", "profiles", "threads", "types", "version"]
    ISA_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    isa: str
    limits: Limits
    profiles: _containers.RepeatedCompositeFieldContainer[ProfileInfo]
    threads: int
    types: _containers.RepeatedCompositeFieldContainer[TypeInfo]
    version: str
    def __init__(self, version: _Optional[str] = ..., isa: _Optional[str] = ..., threads: _Optional[int] = ..., types: _Optional[_Iterable[_Union[TypeInfo, _Mapping]]] = ..., profiles: _Optional[_Iterable[_Union[ProfileInfo, _Mapping]]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ["max_group_span", "max_message_size", "max_parameters", "max_region_size"]
    MAX_GROUP_SPAN_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    MAX_REGION_SIZE_FIELD_NUMBER: _ClassVar[int]
    max_group_span: int
    max_message_size: int
    max_parameters: int
    max_region_size: int
    def __init__(self, max_message_size: _Optional[int] = ..., max_parameters: _Optional[int] = ..., max_group_span: _Optional[int] = ..., max_region_size: _Optional[int] = ...) -> None: ...

class Normalization(_message.Message):
    __slots__ = ["channel_axis", "mean", "std", "unit_length"]
    CHANNEL_AXIS_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    UNIT_LENGTH_FIELD_NUMBER: _ClassVar[int]
    channel_axis: int
    mean: _containers.RepeatedScalarFieldContainer[float]
    std: _containers.RepeatedScalarFieldContainer[float]
    unit_length: bool
    def __init__(self, mean: _Optional[_Iterable[float]] = ..., std: _Optional[_Iterable[float]] = ..., channel_axis: _Optional[int] = ..., unit_length: bool = ...) -> None: ...

class ObserveHeader(_message.Message):
    __slots__ = ["axis", "begin", "block_shape", "block_size", "normalization", "range_only", "shape", "size", "source", "streamed"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    BLOCK_SHAPE_FIELD_NUMBER: _ClassVar[int]
    BLOCK_SIZE_FIELD_NUMBER: _ClassVar[int]
    NORMALIZATION_FIELD_NUMBER: _ClassVar[int]
    RANGE_ONLY_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STREAMED_FIELD_NUMBER: _ClassVar[int]
    axis: int
    begin: _containers.RepeatedScalarFieldContainer[int]
    block_shape: _containers.RepeatedScalarFieldContainer[int]
    block_size: int
    normalization: Normalization
    range_only: bool
    shape: _containers.RepeatedScalarFieldContainer[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    source: _tensor_pb2.Encoding
    streamed: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., source: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ..., begin: _Optional[_Iterable[int]] = ..., size: _Optional[_Iterable[int]] = ..., streamed: _Optional[_Iterable[str]] = ..., axis: _Optional[int] = ..., block_size: _Optional[int] = ..., block_shape: _Optional[_Iterable[int]] = ..., range_only: bool = ..., normalization: _Optional[_Union[Normalization, _Mapping]] = ...) -> None: ...

class ObserveReport(_message.Message):
    __slots__ = ["count", "infinite_count", "nan_count", "parameter_shape"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    INFINITE_COUNT_FIELD_NUMBER: _ClassVar[int]
    NAN_COUNT_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_SHAPE_FIELD_NUMBER: _ClassVar[int]
    count: int
    infinite_count: int
    nan_count: int
    parameter_shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, parameter_shape: _Optional[_Iterable[int]] = ..., count: _Optional[int] = ..., nan_count: _Optional[int] = ..., infinite_count: _Optional[int] = ...) -> None: ...

class ObserveRequest(_message.Message):
    __slots__ = ["data", "header", "shared_data", "source_parameters"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    SHARED_DATA_FIELD_NUMBER: _ClassVar[int]
    SOURCE_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: ObserveHeader
    shared_data: SharedSpan
    source_parameters: _tensor_pb2.Parameters
    def __init__(self, header: _Optional[_Union[ObserveHeader, _Mapping]] = ..., source_parameters: _Optional[_Union[_tensor_pb2.Parameters, _Mapping]] = ..., data: _Optional[bytes] = ..., shared_data: _Optional[_Union[SharedSpan, _Mapping]] = ...) -> None: ...

class ObserveResponse(_message.Message):
    __slots__ = ["released", "report", "statistics"]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    released: bool
    report: ObserveReport
    statistics: Statistics
    def __init__(self, statistics: _Optional[_Union[Statistics, _Mapping]] = ..., released: bool = ..., report: _Optional[_Union[ObserveReport, _Mapping]] = ...) -> None: ...

class ProfileInfo(_message.Message):
    __slots__ = ["covers", "name"]
    COVERS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    covers: str
    name: str
    def __init__(self, name: _Optional[str] = ..., covers: _Optional[str] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ["clipped_high", "clipped_low", "count", "error", "nan_count", "overflow_count", "warnings"]
    CLIPPED_HIGH_FIELD_NUMBER: _ClassVar[int]
    CLIPPED_LOW_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    NAN_COUNT_FIELD_NUMBER: _ClassVar[int]
    OVERFLOW_COUNT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    clipped_high: int
    clipped_low: int
    count: int
    error: ErrorReport
    nan_count: int
    overflow_count: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, count: _Optional[int] = ..., clipped_low: _Optional[int] = ..., clipped_high: _Optional[int] = ..., nan_count: _Optional[int] = ..., error: _Optional[_Union[ErrorReport, _Mapping]] = ..., overflow_count: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ResultHeader(_message.Message):
    __slots__ = ["byte_count", "encoding", "parameter_shape", "shape"]
    BYTE_COUNT_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_SHAPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    byte_count: int
    encoding: _tensor_pb2.Encoding
    parameter_shape: _containers.RepeatedScalarFieldContainer[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., encoding: _Optional[_Union[_tensor_pb2.Encoding, _Mapping]] = ..., parameter_shape: _Optional[_Iterable[int]] = ..., byte_count: _Optional[int] = ...) -> None: ...

class SharedSpan(_message.Message):
    __slots__ = ["offset", "size", "token"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    offset: int
    size: int
    token: bytes
    def __init__(self, token: _Optional[bytes] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class Statistics(_message.Message):
    __slots__ = ["bin_counts", "bins", "max", "min"]
    BINS_FIELD_NUMBER: _ClassVar[int]
    BIN_COUNTS_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    bin_counts: _containers.RepeatedScalarFieldContainer[int]
    bins: _containers.RepeatedScalarFieldContainer[int]
    max: _containers.RepeatedScalarFieldContainer[float]
    min: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, min: _Optional[_Iterable[float]] = ..., max: _Optional[_Iterable[float]] = ..., bins: _Optional[_Iterable[int]] = ..., bin_counts: _Optional[_Iterable[int]] = ...) -> None: ...

class TypeInfo(_message.Message):
    __slots__ = ["name", "padded_rows", "unit_bytes", "unit_elements"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PADDED_ROWS_FIELD_NUMBER: _ClassVar[int]
    UNIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    UNIT_ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    padded_rows: bool
    unit_bytes: int
    unit_elements: int
    def __init__(self, name: _Optional[str] = ..., unit_elements: _Optional[int] = ..., unit_bytes: _Optional[int] = ..., padded_rows: bool = ...) -> None: ...
