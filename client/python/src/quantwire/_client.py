"""The calls that users make. `aio.Client` runs these same methods.

So each ends by returning what `_run` or `_convert` gives, and does not look at it: in that client
it may be a coroutine.
"""

import contextlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TypedDict

from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import Self, Unpack

from ._arguments import Array, as_array, as_bool, as_float, as_shape, as_text
from ._backend import Calibration, Capabilities
from ._base import BaseClient
from ._deadline import Deadline, Timeout
from ._dtypes import WHOLE, data_type
from ._encoding import Encoding, as_encoding, check_tensor_scale
from ._errors import ArgumentError
from ._many import Many
from ._names import type_name
from ._normalization import Normalizing, as_normalization
from ._remote.local import LocalServer
from ._report import Report, warn
from ._source import Source
from ._statistics import Statistics, granularity
from ._tensor import QuantizedTensor, as_quantized
from ._waiting import Job, T, Waiter, finish


class _Choices(TypedDict, total=False):
    """The fields of `Encoding` that steer how its parameters are computed."""

    profile: str | None
    clamp: Sequence[int] | None
    symmetric: bool | None
    saturate: bool | None
    scale_dtype: DTypeLike | None


class _Fields(_Choices, total=False):
    """The fields of `Encoding`."""

    axis: int | None
    block_size: int | None
    block_shape: Sequence[int] | None
    scale: ArrayLike | None
    multiplier: ArrayLike | None
    zero_point: ArrayLike | None
    offset: ArrayLike | None
    min: ArrayLike | None
    max: ArrayLike | None
    tensor_scale: ArrayLike | None


class _Keywords(_Fields, Normalizing):
    """What `quantize` takes besides its named arguments."""


class Client(BaseClient):
    """Converts tensors on a quantwire server, or with `Client.embedded()` in this process.

    It connects on first use. Threads may share it, and a pickled or forked copy connects anew.
    Every call takes a `timeout`, which covers its retries, and raises `Error`.

    Args:
        address: "HOST:PORT", "unix:PATH", or several replicas with commas between.
        lane: "auto" sends all but small tensors through shared memory where the server offers it.
            "stream" never does, and "shared" always does or fails.
        retries: How often to try again while servers are unavailable or busy.
        tls: Use TLS, trusting the usual roots. Any other `tls_` option turns it on too.
        tls_ca: A PEM file of the authorities to trust instead.
        tls_cert: A PEM file of this client's certificate, for mutual TLS.
        tls_key: A PEM file of that certificate's key.
        tls_server_name: The name in the server's certificate, if it is not the address's.
        token_file: A file that holds the bearer token.
    """

    _new_waiter, _new_caller = Waiter, threading.local
    _local: LocalServer | None = None

    @classmethod
    def local(cls, *, lane: str = "auto") -> Self:
        """A client of a private server, which ends with it or with this process.

        The server is the one bundled in this package, or else the one on the PATH. Pickled and
        forked copies of the client use the same server for as long as it runs.
        """
        server = LocalServer()
        try:
            client = cls(server.address, lane=lane)
        except BaseException:
            server.stop()
            raise
        client._local = server
        # Registered last, so that it runs before the server stops and gRPC has no loss to report.
        weakref.finalize(client, lambda backend: finish(backend.close()), client._backend)
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels running calls, and stops a private server. Results stay valid."""
        finish(self._backend.close())
        if self._local:
            self._local.stop()

    def quantize(
        self,
        x: ArrayLike,
        dtype: Encoding | DTypeLike,
        *,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        importance: ArrayLike | None = None,
        measure_error: bool = False,
        out: ArrayLike | None = None,
        timeout: Timeout = None,
        **fields: Unpack[_Keywords],
    ) -> QuantizedTensor:
        """Turns values into codes.

        Args:
            x: A numpy array of any layout, a CPU torch tensor or a list.
            dtype: The type of the codes, such as "int8", or a whole `Encoding`.
            begin: Where the slice to convert starts on each axis.
            size: Its length on each axis.
            importance: For the ggml types that search for their scales, how much the error of each
                column counts: a weight for each, or such a row for each stacked expert.
            measure_error: Add `report.error`.
            out: A C-contiguous array to write the codes to.
            timeout: The most time to take, in seconds or such as "30s".
            **fields: Any fields of `Encoding`, such as `scale`, `zero_point`, `axis` and `profile`.
                Without a scale, one is computed for each group.

        Keyword Args:
            mean: Subtracted from the values of the slice first, in float32: one for all, or one
                for each channel.
            std: Divides the difference, likewise.
            channel_axis: The axis of the channels, by default the last.
            unit_length: Then bring each vector along the last axis to length 1, unless it is zero.
        """
        codes: QuantizedTensor = self._convert(
            x, dtype, fields, begin, size, out, timeout, measure_error, importance
        )
        return codes

    def requantize(
        self,
        q: QuantizedTensor,
        dtype: Encoding | DTypeLike,
        *,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        importance: ArrayLike | None = None,
        measure_error: bool = False,
        out: ArrayLike | None = None,
        timeout: Timeout = None,
        **fields: Unpack[_Keywords],
    ) -> QuantizedTensor:
        """Turns codes into other codes, under `q`'s profile unless another is given.

        The arguments are those of `quantize`. They describe the result, after the slice.
        """
        q = as_quantized(q)
        codes: QuantizedTensor = self._convert(
            q, dtype, fields, begin, size, out, timeout, measure_error, importance
        )
        return codes

    def dequantize(
        self,
        q: QuantizedTensor,
        dtype: DTypeLike = "float32",
        *,
        profile: str | None = None,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        out: ArrayLike | None = None,
        timeout: Timeout = None,
    ) -> Array:
        """Turns codes into values, under `q`'s profile unless another is given."""
        q, fields = as_quantized(q), {"profile": profile}
        if profile is not None:
            q = QuantizedTensor(q.data, q.encoding, q.shape, profile=profile)
        name = type_name(dtype)
        values: Array = self._convert(q, name, fields, begin, size, out, timeout, unscaled=True)
        return values

    def cast(
        self,
        x: ArrayLike,
        dtype: DTypeLike,
        *,
        profile: str | None = None,
        saturate: bool | None = None,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        measure_error: bool = False,
        out: ArrayLike | None = None,
        timeout: Timeout = None,
    ) -> Array:
        """Rounds values to another float type, with no scale. `last_report` has the counts."""
        name, fields = type_name(dtype), {"profile": profile, "saturate": saturate}
        values: Array = self._convert(
            x, name, fields, begin, size, out, timeout, measure_error, unscaled=True
        )
        return values

    def quantize_many(
        self,
        xs: Iterable[ArrayLike],
        dtype: Encoding | DTypeLike | Iterable[Encoding | DTypeLike],
        *,
        measure_error: bool = False,
        timeout: Timeout = None,
        **fields: Unpack[_Fields],
    ) -> list[QuantizedTensor]:
        """`quantize` for each tensor, in order. Small ones share a round trip.

        Args:
            xs: The tensors, of any shapes, types and sizes.
            dtype: One type or `Encoding` for all, or a list with one for each.
            measure_error: Add `report.error`.
            timeout: The most time to take for them all.
            **fields: Any fields of `Encoding`, for every tensor.
        """
        many = Many(self._conversions, xs, dtype, fields, False, measure_error)
        return self._run(self._converted_many(many, Deadline(timeout)))

    def dequantize_many(
        self,
        qs: Iterable[QuantizedTensor],
        dtype: DTypeLike | Iterable[DTypeLike] = "float32",
        *,
        timeout: Timeout = None,
    ) -> list[Array]:
        """`dequantize` for each tensor, as in `quantize_many`. `last_reports` has their counts."""
        many = Many(self._conversions, qs, dtype, {}, True, False)
        return self._run(self._values_of_many(many, Deadline(timeout)))

    def observe(
        self,
        x: ArrayLike | QuantizedTensor,
        *,
        axis: int | None = None,
        block_size: int | None = None,
        block_shape: Sequence[int] | None = None,
        range_only: bool = False,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        channel_axis: int | None = None,
        unit_length: bool = False,
        timeout: Timeout = None,
    ) -> Statistics:
        """Finds the range and the histogram of the values in each group, for `calibrate`.

        `range_only` leaves out the histogram, which "minmax" does without, and is much quicker.
        The slice, `mean`, `std`, `channel_axis` and `unit_length` are as for `quantize`.
        """
        groups = Encoding("float32", axis=axis, block_size=block_size, block_shape=block_shape)
        range_only = as_bool(range_only, "range_only")
        x = x if isinstance(x, QuantizedTensor) else as_array(x, "x")
        normalization = as_normalization(len(x.shape), mean, std, channel_axis, unit_length)
        source = Source(x, begin, size, normalization)
        source.check_parameters("source", source.encoding)
        return self._run(self._backend.observe(source, groups, range_only, Deadline(timeout)))

    def calibrate(
        self,
        statistics: Statistics,
        dtype: Encoding | DTypeLike,
        *,
        method: str = "minmax",
        percentile: float | None = None,
        timeout: Timeout = None,
        **fields: Unpack[_Choices],
    ) -> Encoding:
        """Turns statistics into an encoding with the same groups.

        Args:
            statistics: What `observe` found.
            dtype: The type of the codes, or an `Encoding` without parameters.
            method: "minmax" gives the parameters that `quantize` would compute, "percentile"
                keeps some of the values in range, and "mse" gives the least squared error.
            percentile: How many in percent, above 0 and at most 100; by default 99.99.
            timeout: The most time to take, in seconds or such as "30s".
            **fields: Fields of `Encoding`, such as `profile` and `symmetric`.
        """
        if not isinstance(statistics, Statistics):
            raise ArgumentError(
                f"statistics is a {type(statistics).__name__}, but must come from observe()"
            )
        target, groups = as_encoding(dtype, **fields), granularity(statistics)
        check_tensor_scale("target", target)
        for name, value in granularity(target).items():
            if value not in (None, groups[name]):
                raise ArgumentError(
                    f"{name} is {value}, but that of the statistics is {groups[name]}"
                )
        calibration = Calibration(
            as_encoding(target, **groups),
            as_text(method, "method"),
            None if percentile is None else as_float(percentile, "percentile"),
            # One part may have no finite value although the whole has.
            allow_empty=bool((statistics.min <= statistics.max).any()),
        )
        if statistics.count == statistics.min.size > 0:
            self._warn(["each group has seen one value, which is no range; give more samples"])
        return self._run(self._backend.calibrate(statistics, calibration, Deadline(timeout)))

    def empty(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = "float32",
        *,
        timeout: Timeout = None,
    ) -> Array:
        """An array in shared memory, which calls read and write with no copy.

        It stays valid for as long as it is held. Where the lane is "auto" and there is no shared
        memory to be had, it is an ordinary array. For packed types, ask for their bytes as uint8.
        """
        shape, name, deadline = as_shape(shape), type_name(dtype), Deadline(timeout)
        if name not in WHOLE:
            raise ArgumentError(f"dtype is {name!r}, but must be one of {', '.join(WHOLE)}")
        return self._run(self._allocate(shape, data_type(name), deadline))

    def capabilities(self, *, timeout: Timeout = None) -> Capabilities:
        """What the server or the engine offers."""
        return self._run(self._backend.capabilities(Deadline(timeout)))

    def _run(self, job: Job[T]) -> T:
        return finish(job)

    @contextlib.contextmanager
    def _quietly(self) -> Iterator[None]:
        """Holds back this thread's warnings, for the parts of a job that `_publish` will end."""
        self._caller.quiet = True
        try:
            yield
        finally:
            self._caller.quiet = False

    def _publish(self, report: Report) -> Report:
        """Ends a job of several conversions as if it had been one."""
        self._caller.report = report
        warn(report.warnings)
        return report
