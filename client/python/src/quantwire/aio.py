"""The client for asyncio.

async with quantwire.aio.Client("unix:/run/quantwire/quantwire.sock") as c:
    q = await c.quantize(x, "int8", axis=0)
"""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from typing_extensions import Self

from . import _client
from ._base import BaseClient
from ._loop import LoopWaiter
from ._waiting import Job

__all__ = ["Client"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _awaited(
    method: Callable[Concatenate[Any, _P], _T],
) -> Callable[Concatenate[Any, _P], Job[_T]]:
    """A call of the blocking client as a coroutine, with the same arguments and documentation."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        # Before anything is begun, since a call that the engine does at once never suspends.
        await asyncio.sleep(0)
        self._backend.waiter.loop()
        result: Any = method(self, *args, **kwargs)
        finished: _T = await result if inspect.iscoroutine(result) else result
        return finished

    return call


class _ThisTask:
    """As `threading.local`, for the one attribute that is needed."""

    def __init__(self) -> None:
        self._report: contextvars.ContextVar[object] = contextvars.ContextVar("report")

    @property
    def report(self) -> object:
        return self._report.get(None)

    @report.setter
    def report(self, report: object) -> None:
        self._report.set(report)


class Client(BaseClient):
    """`quantwire.Client` with coroutines: the same options, calls, results and errors.

    The tasks of one event loop may share it. Cancelling a task cancels its call, and the task ends
    only when nothing touches its arrays any more.
    """

    _new_waiter, _new_caller = LoopWaiter, _ThisTask

    quantize = _awaited(_client.Client.quantize)
    requantize = _awaited(_client.Client.requantize)
    dequantize = _awaited(_client.Client.dequantize)
    cast = _awaited(_client.Client.cast)
    quantize_many = _awaited(_client.Client.quantize_many)
    dequantize_many = _awaited(_client.Client.dequantize_many)
    observe = _awaited(_client.Client.observe)
    calibrate = _awaited(_client.Client.calibrate)
    empty = _awaited(_client.Client.empty)
    capabilities = _awaited(_client.Client.capabilities)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"aio.{super().__repr__()}"

    async def close(self) -> None:
        """Cancels running calls, which raise `Error`. Results stay valid."""
        await self._backend.close()

    def _run(self, job: Any) -> Any:
        return job
