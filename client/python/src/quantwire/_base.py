"""What the blocking client and the asyncio one share: the backend, and a conversion's steps."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from ._arguments import Array, as_array, as_int
from ._backend import Backend, Calibration, Conversion
from ._conversions import Conversions, as_out, weighted
from ._deadline import Deadline, Timeout
from ._dtypes import WHOLE
from ._embedded import Embedded
from ._encoding import Encoding
from ._errors import ArgumentError, Error, at_tensor
from ._many import Many
from ._paths import FilePath
from ._remote.backend import Remote
from ._remote.cluster import Cluster
from ._remote.security import Security
from ._report import NOTHING, Report, total, warn
from ._tensor import QuantizedTensor
from ._waiting import Job, T, Waiter

# The engine converts tiny tensors with no suspension, so a list of them gives way this often.
_TENSORS_AT_A_TIME = 32


class BaseClient(abc.ABC):
    """All of a client but its calls."""

    _new_waiter: ClassVar[Callable[[], Waiter]]
    # Makes an object whose attributes each thread or task has to itself.
    _new_caller: ClassVar[Callable[[], Any]]

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        lane: str = "auto",
        retries: int = 4,
        tls: bool = False,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
        tls_server_name: str | None = None,
        token_file: FilePath | None = None,
    ) -> None:
        if as_int(retries, "retries") < 0:
            raise ArgumentError(f"retries is {retries}, but must be 0 or more")
        security = Security(tls, tls_ca, tls_cert, tls_key, tls_server_name, token_file)
        self.__setstate__(
            Remote(Cluster(address, security, retries, type(self)._new_waiter()), lane)
        )

    @classmethod
    def embedded(cls, threads: int | None = None) -> Self:
        """A client with no server: the same calls and results, worked out in this process.

        Args:
            threads: The most threads that work on a call, where 0 means one for each available
                CPU. The default is $QUANTWIRE_THREADS, or else 0. The forked child of a process
                that has used several has one.
        """
        client = cls.__new__(cls)
        client.__setstate__(Embedded(threads, cls._new_waiter()))
        return client

    def __getstate__(self) -> Backend:
        return self._backend

    def __setstate__(self, backend: Backend | tuple[Cluster, str]) -> None:
        if isinstance(backend, tuple):  # As version 0.1.0 pickled it.
            backend = Remote(*backend)
        self._backend, self._conversions = backend, Conversions()
        self._caller = type(self)._new_caller()

    def __repr__(self) -> str:
        return repr(self._backend)

    @property
    def address(self) -> str:
        """Where the server listens, or "embedded"."""
        return self._backend.address

    @property
    def last_report(self) -> Report | None:
        """The report of this thread's or task's last conversion, with the lane that it used."""
        report = getattr(self._caller, "report", None)
        if isinstance(report, list):
            return functools.reduce(total, self.last_reports, NOTHING)
        return Report(*report) if isinstance(report, tuple) else report

    @property
    def last_reports(self) -> list[Report]:
        """A report for each tensor of that conversion, where `last_report` adds a list's up."""
        if isinstance(reports := getattr(self._caller, "report", None), list):
            return [Report(*fields) for fields in reports]
        return [report] if (report := self.last_report) else []

    @abc.abstractmethod
    def _run(self, job: Job[T]) -> T:
        """The job's result or, where the caller will await that, the job itself."""

    def _convert(
        self,
        x: Any,
        dtype: Any,
        fields: Any,
        begin: Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        out: Any = None,
        timeout: Timeout = None,
        measure_error: bool = False,
        importance: ArrayLike | None = None,
        unscaled: bool = False,
    ) -> Any:
        """By `_run`, a `QuantizedTensor` or, if it is `unscaled`, an array of values."""
        if x.dtype.hasobject if type(x) is np.ndarray else not isinstance(x, QuantizedTensor):
            x = as_array(x, "x")
        conversion = None
        if begin is None and size is None:
            conversion = self._conversions.find(x, dtype, fields, unscaled, measure_error)
        if (
            conversion
            and (at_once := conversion.at_once)
            and timeout is None
            and importance is None
        ):
            # For a small tensor, even making a coroutine would show.
            checked = None if out is None else as_out(out, conversion, x)
            if result := at_once(x, checked):
                self._note(result)
                return result.unpack() if unscaled else result
        arguments = dtype, fields, begin, size, unscaled, measure_error
        return self._run(
            self._converted(x, conversion, arguments, importance, out, Deadline(timeout))
        )

    async def _converted(
        self,
        x: Array | QuantizedTensor,
        conversion: Conversion | None,
        arguments: tuple[Any, ...],
        importance: ArrayLike | None,
        out: Any,
        deadline: Deadline,
    ) -> QuantizedTensor | Array:
        """`arguments` are those of `Conversions.check`, for when there is no `conversion` yet."""
        work = self._backend.waiter.work
        if conversion is None:
            copied = sum(getattr(value, "nbytes", 0) for value in arguments[1].values())
            conversion = await work(copied, self._conversions.check, x, *arguments)
        if importance is not None:
            conversion = weighted(conversion, importance, x)
        if out is not None:
            out = as_out(out, conversion, x)
        result = await self._in_one_pass_or_two(conversion, x, out, deadline)
        self._note(result)
        if conversion.unscaled:
            return await work(0 if result.dtype in WHOLE else result.data.nbytes, result.unpack)
        return result

    async def _converted_many(self, many: Many, deadline: Deadline) -> list[QuantizedTensor]:
        backend, timed = self._backend, deadline.left() is not None
        results: list[QuantizedTensor] = []
        while len(results) < many.count:
            together, alone = await backend.convert_together(many, len(results), deadline)
            results += together
            for position in range(len(results), len(results) + alone):
                if position % _TENSORS_AT_A_TIME == _TENSORS_AT_A_TIME - 1:
                    await backend.waiter.give_way()
                try:
                    conversion = many.conversion(position, x := many.tensor(position))
                    at_once = None if timed else conversion.at_once
                    result = at_once and at_once(x, None)
                    results.append(
                        result or await self._in_one_pass_or_two(conversion, x, None, deadline)
                    )
                except Error as error:
                    raise at_tensor(position, error) from None
        reports = self._caller.report = [result._report_fields for result in results]
        if sentences := [sentence for report in reports for sentence in report[-1]]:
            warn(dict.fromkeys(sentences))
        return results

    async def _values_of_many(self, many: Many, deadline: Deadline) -> list[Array]:
        work = self._backend.waiter.work
        return [
            q.data if q.dtype in WHOLE else await work(q.data.nbytes, q.unpack)
            for q in await self._converted_many(many, deadline)
        ]

    async def _in_one_pass_or_two(
        self,
        conversion: Conversion,
        x: Array | QuantizedTensor,
        out: Array | None,
        deadline: Deadline,
    ) -> QuantizedTensor:
        try:
            return await self._backend.convert(conversion, x, out, deadline)
        except Error as error:
            if error.limit != "max_group_span":
                raise
        # The groups are too long to be held back, so their parameters are found first.
        source, target = conversion.source(x), conversion.target
        statistics = await self._backend.observe(source, target, True, deadline)
        dtype = "float32" if source.normalization else source.encoding.dtype
        origin = Encoding(dtype, profile=source.encoding.profile)
        calibration = Calibration(target, "minmax", allow_empty=True, source=origin)
        target = await self._backend.calibrate(statistics, calibration, deadline)
        conversion = dataclasses.replace(conversion, target=target)
        return await self._backend.convert(conversion, x, out, deadline)

    def _note(self, result: QuantizedTensor) -> None:
        report = self._caller.report = result._report_fields
        if report[-1]:
            self._warn(report[-1])

    def _warn(self, sentences: Sequence[str]) -> None:
        if not getattr(self._caller, "quiet", False):
            warn(sentences)

    async def _allocate(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], deadline: Deadline
    ) -> Array:
        nbytes = as_int(math.prod(shape) * dtype.itemsize, "the array's size in bytes")
        raw = await self._backend.allocate(nbytes, deadline)
        return np.empty(shape, dtype) if raw is None else raw.view(dtype).reshape(shape)
