"""The backend that runs the kernels in this process."""

import functools
import importlib
import os
import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import grpc
import numpy as np

from . import _spare
from ._arguments import Array, as_int
from ._backend import Calibration, Capabilities, Conversion, ResultForm, Together
from ._deadline import Deadline
from ._dtypes import BYTE
from ._encoding import Encoding, read_arrays
from ._errors import Error
from ._many import Many
from ._parts import Observed, calibrate_in_parts
from ._source import Source, copy_values
from ._statistics import Statistics
from ._tensor import QuantizedTensor
from ._waiting import SLOW, Waiter

if TYPE_CHECKING:
    from ._engine import Engine, Plan

# An array that cannot be read in place is copied this many bytes at a time, within the cache.
_PIECE = 512 << 10
# So many groups and bins are calibrated between two looks at the clock and at Ctrl-C.
_PART = 16_384

_backends: "weakref.WeakSet[Embedded]" = weakref.WeakSet()


class Embedded:
    """A `Backend` with no server."""

    address = "embedded"

    def __init__(self, threads: int | None, waiter: Waiter) -> None:
        self._threads = None if threads is None else as_int(threads, "threads", bits=32)
        self._module, self._closed = _load(), False
        self.waiter = waiter
        self._start()
        _backends.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Embedded, (self._threads, self.waiter)

    def __repr__(self) -> str:
        return f"Client.embedded(threads={self._threads})"

    def _start(self) -> None:
        self._engine: Engine = self._module.Engine(self._threads)
        self._spare = _spare.Spare()
        if self._closed:
            self._engine.close()

    async def convert(
        self,
        conversion: Conversion,
        x: Array | QuantizedTensor,
        out: Array | None,
        deadline: Deadline,
    ) -> QuantizedTensor:
        array: Any = x if type(x) is np.ndarray else x.data
        key = self._engine, array.flags.c_contiguous
        if (prepared := conversion.prepared.get(key)) is None:
            prepared = await self.waiter.work(array.nbytes, self._prepare, conversion, x)
            conversion.prepared[key] = prepared
        plan, in_place = prepared
        if in_place and (self.waiter.blocks or plan.is_tiny()):
            conversion.at_once = plan.run_at_once
        data = array if in_place else self._pieces(conversion.source(x))
        nbytes = 0 if plan.is_tiny() else SLOW
        return await self.waiter.work(nbytes, plan.run, data, out, deadline, stop=deadline)

    async def convert_together(self, many: Many, start: int, deadline: Deadline) -> Together:
        return [], many.count - start

    def _prepare(self, conversion: Conversion, x: Array | QuantizedTensor) -> tuple["Plan", bool]:
        """The plan, and whether it reads the array itself and not pieces copied from it."""
        source, target = conversion.source(x), conversion.target
        in_place = source.raw is not None
        options = conversion.unscaled, conversion.measure_error, conversion.importance, not in_place
        plan = self._module.Plan(self._engine, source, vars(target), *options)
        form = ResultForm(target, *plan.describe())
        if form.nbytes in _spare.SIZES:
            plan.set_form(
                form, lambda: form.array(self._spare.take(form.nbytes).view(form.data_type))
            )
        else:
            plan.set_form(form, functools.partial(np.empty, form.data_shape, form.data_type))
        return plan, in_place

    async def observe(
        self, source: Source, groups: Encoding, range_only: bool, deadline: Deadline
    ) -> Statistics:
        observed = Observed(groups, range_only)

        def add(low: bytes, high: bytes, bins: bytes, counts: bytes) -> None:
            observed.add(low, high, np.frombuffer(bins, np.int64), np.frombuffer(counts, np.int64))

        def run() -> Statistics:
            data = self._pieces(source) if source.raw is None else source.raw
            totals = self._engine.observe(source, vars(groups), range_only, data, add, deadline)
            return observed.finish(*totals)

        return await self.waiter.work(SLOW, run, stop=deadline)

    async def calibrate(
        self, statistics: Statistics, calibration: Calibration, deadline: Deadline
    ) -> Encoding:
        target, method, percentile, allow_empty, source = calibration
        request = vars(target), method, percentile, allow_empty, vars(source) if source else {}

        async def ask(*part: Array) -> dict[str, Any]:
            calibrate = self._engine.calibrate
            fields, parameters = await self.waiter.work(SLOW, calibrate, part, *request, deadline)
            return fields | read_arrays(parameters)

        return await calibrate_in_parts(statistics, method, _PART, ask, self.waiter)

    async def capabilities(self, deadline: Deadline) -> Capabilities:
        deadline.left()
        return Capabilities(*self._engine.capabilities())

    async def allocate(self, nbytes: int, deadline: Deadline) -> Array | None:
        return None

    async def close(self) -> None:
        self._closed, self._spare = True, _spare.Spare()
        self._engine.close()

    def _pieces(self, source: Source) -> Iterator[Array]:
        """The bytes of a tensor in order, in one buffer. An empty tensor has one piece."""
        buffer = np.empty(min(source.nbytes, _PIECE), BYTE)
        for start in range(0, max(source.nbytes, 1), _PIECE):
            source.read_into(start, piece := buffer[: source.nbytes - start], self._copy)
            yield piece

    def _copy(self, out: Array, values: Array) -> None:
        if values.dtype != out.dtype or not self._module.copy_planes(out, values):
            copy_values(out, values)


def _load() -> Any:
    # A checkout has the module in its build folder.
    folders = sys.modules["quantwire"].__path__
    if (folder := os.getenv("QUANTWIRE_ENGINE_DIR")) and folder not in folders:
        folders.append(folder)
    try:
        return importlib.import_module("quantwire._engine")
    except ModuleNotFoundError:
        problem = (
            "this is the pure client, which has no engine. On Linux, run `pip install .` at the "
            "top of a checkout, or install the wheel that `./dev wheel` makes. Elsewhere, run the "
            'container and use Client("127.0.0.1:50051")'
        )
    except ImportError as error:
        problem = f"the engine does not load: {error}"
    raise Error(problem, grpc.StatusCode.FAILED_PRECONDITION)


def _after_fork() -> None:
    for backend in _backends:
        backend._engine.close()
        backend._start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
