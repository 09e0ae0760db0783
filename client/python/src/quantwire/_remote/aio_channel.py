"""The same channel on `grpc.aio`.

That raises `CancelledError` both when a task is cancelled and when its call is. So a caller's task
never awaits a call itself: only then can closing the client be told from cancelling the task.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import grpc
import grpc.aio

from .._errors import closed_error
from .._loop import settle
from .._waiting import finish
from .channel import Channel, Metadata

# When a write fails, grpc.aio gives the call this status. That may replace the server's own, or be
# replaced by it a moment later, and a callback hears only of the first.
_STAND_IN = grpc.StatusCode.INTERNAL, "Internal error from Core"
_POLLS, _POLL_SECONDS = 1000, 0.001


class AioChannel(Channel):
    """It belongs to the event loop on which it is made."""

    _library = grpc.aio

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._loop = asyncio.get_running_loop()
        self._calls: set[Any] = set()

    def is_stale(self) -> bool:
        return self._loop is not asyncio.get_running_loop()

    async def call(
        self, method: str, request: bytes, timeout: float | None, metadata: Metadata
    ) -> bytes:
        call = self._methods[method](request, timeout=timeout, metadata=metadata)
        with self._running(call):
            await call.code()
            if call not in self._calls:
                raise closed_error()
            reply: bytes = await call
        return reply

    async def stream(
        self,
        method: str,
        requests: AsyncIterator[bytes],
        take: Callable[[bytes], Awaitable[None]],
        timeout: float | None,
        metadata: Metadata,
    ) -> None:
        call = self._methods[method](timeout=timeout, metadata=metadata)
        tasks = [asyncio.create_task(job) for job in (_read(call, take), _write(call, requests))]
        try:
            with self._running(call):
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if not any(task.cancelled() or task.exception() for task in done):
                    await asyncio.wait(tasks[:1])
                if call not in self._calls:
                    raise closed_error()
                for task in filter(asyncio.Task.done, tasks):
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            await settle(tasks)

    def probe(
        self, timeout: float, metadata: Metadata, note: Callable[[grpc.StatusCode], None]
    ) -> None:
        self._probe = self._methods["GetCapabilities"](b"", timeout=timeout, metadata=metadata)
        self._probe.add_done_callback(lambda call: note(finish(call.code())))

    async def close(self) -> None:
        while self._calls:
            self._calls.pop().cancel()
        await self._channel.close()

    @contextlib.contextmanager
    def _running(self, call: Any) -> Iterator[None]:
        self._calls.add(call)
        try:
            yield
        finally:
            self._calls.discard(call)
            call.cancel()


async def _read(call: Any, take: Callable[[bytes], Awaitable[None]]) -> None:
    """Takes every reply, and then raises the failure that the server or the connection gave."""
    first: list[grpc.aio.AioRpcError] = []
    call.add_done_callback(lambda _: first.append(finish(_status(call))))
    with contextlib.suppress(grpc.aio.AioRpcError):
        async for reply in call:
            await take(reply)
    status = first[0]
    for _ in range(_POLLS):
        if (status.code(), status.details()) != _STAND_IN:
            break
        await asyncio.sleep(_POLL_SECONDS)
        status = await _status(call)
    if status.code() != grpc.StatusCode.OK:
        raise status


async def _status(call: Any) -> grpc.aio.AioRpcError:
    code, details, trailers = (
        await call.code(),
        await call.details(),
        await call.trailing_metadata(),
    )
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), trailers, details)


async def _write(call: Any, requests: AsyncIterator[bytes]) -> None:
    # These only say that the call is over. The reader learns why.
    with contextlib.suppress(grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
        async for request in requests:
            await call.write(request)
        await call.done_writing()
