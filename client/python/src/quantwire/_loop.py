"""How the asyncio client waits: it suspends its task, and leaves long work to threads."""

import asyncio
import collections
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from ._deadline import Deadline
from ._errors import Error
from ._waiting import Queue, T, Turns, Waiter

# Copying more takes longer than handing the job to a thread.
_MAX_BYTES_ON_LOOP = 1 << 20
_MAX_THREADS = 32
# How often a pause looks whether the client has been closed.
_TICK_SECONDS = 0.05


class LoopWaiter(Waiter):
    """Serves one event loop at a time."""

    blocks = False

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return LoopWaiter, ()

    def loop(self) -> asyncio.AbstractEventLoop:
        """The running loop, which from now on is the one that is served."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            if self._loop and self._loop.is_running():
                raise Error(
                    "this client is in use on another event loop; make a client for each loop",
                    grpc.StatusCode.FAILED_PRECONDITION,
                )
            # Not the loop's own pool, which the application's jobs may fill.
            self._loop, self._pool = loop, ThreadPoolExecutor(_MAX_THREADS, "quantwire")
        return loop

    async def work(
        self, nbytes: int, function: Callable[..., T], *args: Any, stop: Deadline | None = None
    ) -> T:
        if nbytes <= _MAX_BYTES_ON_LOOP:
            return function(*args)
        future = self.loop().run_in_executor(self._pool, function, *args)
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            if stop:
                stop.expire()
            # The caller's arrays are its own again once its task has ended.
            await settle([future])
            raise
        return future.result()

    async def pause(self, seconds: float, closed: threading.Event) -> bool:
        end = time.monotonic() + seconds
        while not closed.is_set() and (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _TICK_SECONDS))
        return closed.is_set()

    async def give_way(self) -> None:
        await asyncio.sleep(0)

    def queue(self) -> Queue:
        return asyncio.Queue[int]()

    def turns(self, count: int) -> Turns:
        return _TaskTurns(count)


class _TaskTurns(Turns):
    """First come, first served."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: collections.OrderedDict[asyncio.Future[None], None]
        self._waiting = collections.OrderedDict()

    async def take(self, seconds: float) -> None:
        if self._free > 0:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = None
        try:
            await asyncio.wait([turn], timeout=seconds)
        except asyncio.CancelledError:
            if turn.done():
                self.give_back()
            raise
        finally:
            self._waiting.pop(turn, None)
        if not turn.done():
            self._free -= 1

    def give_back(self) -> None:
        if self._waiting and self._free == 0:
            self._waiting.popitem(last=False)[0].set_result(None)
        else:
            self._free += 1


async def settle(futures: Collection["asyncio.Future[Any]"]) -> None:
    """Waits until all are done, even if it is cancelled meanwhile, and drops their failures."""
    cancelled = None
    while not all(future.done() for future in futures):
        try:
            await asyncio.wait(futures)
        except asyncio.CancelledError as error:
            cancelled = error
    for future in futures:
        if not future.cancelled():
            future.exception()
    if cancelled:
        raise cancelled
