"""The seam between the calls that users make and whatever does the work.

Above it are the arguments, the two passes for long groups, and the results. A backend sees only
what has been checked as far as a client can, and raises `Error`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ._arguments import Array
from ._deadline import Deadline
from ._dtypes import data_shape, data_type
from ._encoding import Encoding, arranged, parameters_of, read_arrays, with_parameters
from ._errors import ArgumentError
from ._normalization import Normalization
from ._source import Source
from ._statistics import Statistics
from ._tensor import QuantizedTensor
from ._waiting import Waiter

if TYPE_CHECKING:
    from ._many import Many

# What became of the next tensors of a list: their results, or else how many have to go alone.
Together = tuple[list[QuantizedTensor], int]


@dataclasses.dataclass(frozen=True)
class Capabilities:
    """What a server, or the embedded engine, offers.

    Attributes:
        version: Its version, such as "0.1.0".
        isa: The instruction set in use.
        threads: The threads that its kernels run on.
        types: The name of every element type.
        profiles: Every profile's name, and what it covers in words.
        limits: The limits that shape a request, by name.
    """

    version: str
    isa: str
    threads: int
    types: tuple[str, ...]
    profiles: dict[str, str]
    limits: dict[str, int]


@dataclasses.dataclass(slots=True)
class Conversion:
    """What a call asks for. Calls whose tensors differ only in their values may share one.

    Attributes:
        unscaled: The result holds values and has no scale, as after dequantizing or a cast.
        importance: The columns' weights, as contiguous float32 values.
        prepared: Where the backend keeps what it has worked out, for the next such call.
        at_once: What it may leave to make that call with no coroutine, if there is no timeout. It
            takes `x` and `out`, and gives the result, or None if `Backend.convert` is needed.
    """

    target: Encoding
    begin: Sequence[int]
    size: Sequence[int]
    unscaled: bool
    measure_error: bool
    normalization: Normalization | None = None
    importance: Array | None = None
    prepared: dict[object, Any] = dataclasses.field(default_factory=dict, init=False)
    at_once: Callable[[Any, Array | None], QuantizedTensor | None] | None = dataclasses.field(
        default=None, init=False
    )

    def source(self, x: Array | QuantizedTensor) -> Source:
        """A tensor as this conversion reads it."""
        return Source(x, self.begin, self.size, self.normalization)


class Calibration(NamedTuple):
    """As `CalibrateRequest`, less the statistics. `target` has their groups."""

    target: Encoding
    method: str
    percentile: float | None = None
    allow_empty: bool = False
    source: Encoding | None = None


class Backend(Protocol):
    """Threads may share it, and it can be pickled and forked."""

    address: str
    waiter: Waiter

    async def convert(
        self,
        conversion: Conversion,
        x: Array | QuantizedTensor,
        out: Array | None,
        deadline: Deadline,
    ) -> QuantizedTensor:
        """The result in one pass, or an error whose limit is "max_group_span"."""

    async def convert_together(self, many: "Many", start: int, deadline: Deadline) -> Together:
        """Converts some tensors from `start` on, if that is quicker than one by one."""

    async def observe(
        self, source: Source, groups: Encoding, range_only: bool, deadline: Deadline
    ) -> Statistics:
        """The statistics of a tensor, in the groups of an encoding."""

    async def calibrate(
        self, statistics: Statistics, calibration: Calibration, deadline: Deadline
    ) -> Encoding:
        """The target, with parameters for the groups of `statistics`."""

    async def capabilities(self, deadline: Deadline) -> Capabilities:
        """What it offers now."""

    async def allocate(self, nbytes: int, deadline: Deadline) -> Array | None:
        """Bytes that it reaches more quickly than ordinary ones, if it has such."""

    async def close(self) -> None:
        """Cancels running calls and refuses new ones."""


class ResultForm:
    """All that is known of a result before its values, as in `ResultHeader`.

    Attributes:
        groups: The shape of the parameter arrays.
        encoding: That of the result, with the parameters that the caller gave in `target`.
    """

    def __init__(
        self,
        target: Encoding,
        shape: Sequence[int],
        fields: dict[str, Any],
        groups: Sequence[int],
        nbytes: int,
    ) -> None:
        self.shape, self.groups, self.nbytes = tuple(shape), tuple(groups), nbytes
        given = arranged(parameters_of(target), self.groups)
        self.encoding = with_parameters(Encoding(**fields), given)
        self.data_shape = data_shape(target.dtype, self.shape, nbytes)
        self.data_type = data_type(target.dtype)

    def array(self, out: Array | None) -> Array:
        """Where the codes go: the caller's array, or a new one."""
        if out is None:
            return np.empty(self.data_shape, self.data_type)
        if out.nbytes != self.nbytes:
            raise ArgumentError(f"out has {out.nbytes} bytes, but the result has {self.nbytes}")
        return out if out.shape == self.data_shape else out.reshape(self.data_shape)

    def encoding_with(self, computed: dict[str, Any]) -> Encoding:
        """The encoding with computed parameters too, given as the bytes of each array."""
        return with_parameters(self.encoding, arranged(read_arrays(computed), self.groups))
