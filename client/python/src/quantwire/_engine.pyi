"""The kernels, as client/python/engine binds them. An encoding is the dict of its fields."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ._arguments import Array
from ._backend import ResultForm
from ._deadline import Deadline
from ._source import Source
from ._tensor import QuantizedTensor

_Fields: TypeAlias = dict[str, Any]
_Input: TypeAlias = Array | Iterator[Array]

def copy_planes(out: Array, x: Array, /) -> bool: ...

class Engine:
    def __init__(self, threads: int | None, /) -> None: ...
    def close(self) -> None: ...
    def capabilities(
        self,
    ) -> tuple[str, str, int, tuple[str, ...], dict[str, str], dict[str, int]]: ...
    def observe(
        self,
        source: Source,
        groups: _Fields,
        range_only: bool,
        input: _Input,
        add: Callable[[bytes, bytes, bytes, bytes], None],
        deadline: Deadline | None,
        /,
    ) -> tuple[list[int], int, int, int]: ...
    def calibrate(
        self,
        statistics: tuple[Array, ...],
        target: _Fields,
        method: str,
        percentile: float | None,
        allow_empty: bool,
        source: _Fields,
        deadline: Deadline | None,
        /,
    ) -> tuple[_Fields, dict[str, bytes]]: ...

class Plan:
    def __init__(
        self,
        engine: Engine,
        source: Source,
        target: _Fields,
        unscaled: bool,
        measure_error: bool,
        importance: Array | None,
        in_pieces: bool,
        /,
    ) -> None: ...
    def describe(self) -> tuple[list[int], _Fields, list[int], int]: ...
    def is_tiny(self) -> bool: ...
    def set_form(self, form: ResultForm, allocate: Callable[[], Array], /) -> None: ...
    def run(self, input: _Input, out: Array | None, deadline: Deadline, /) -> QuantizedTensor: ...
    def run_at_once(
        self, x: Array | QuantizedTensor, out: Array | None, /
    ) -> QuantizedTensor | None: ...
