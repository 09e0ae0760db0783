"""How a client waits.

The logic of every call is written once, as coroutines that wait only through a `Waiter` and a
channel. The blocking client's never suspend, so `finish` runs them with no event loop. Those of the
asyncio client are in `_loop.py` and `_remote/aio_channel.py`.
"""

import queue
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from ._deadline import Deadline

T = TypeVar("T")
Job = Coroutine[Any, Any, T]

# The size to give for work that may take long, whatever its bytes.
SLOW = sys.maxsize


def finish(job: Job[T]) -> T:
    """The result of a coroutine that never suspends."""
    try:
        job.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    job.close()
    raise RuntimeError(f"{job} needs an event loop")


class Queue(Protocol):
    """Numbers that one side of a call hands to the other."""

    def put_nowait(self, item: int, /) -> None:
        """Adds one at the end."""

    async def get(self) -> int:
        """Waits for the first."""


class _BlockingQueue:
    def __init__(self) -> None:
        self._items: queue.SimpleQueue[int] = queue.SimpleQueue()

    def put_nowait(self, item: int, /) -> None:
        self._items.put(item)

    async def get(self) -> int:
        return self._items.get()


class Turns:
    """Lets only a few calls at a time use something. Threads are few enough as they are."""

    async def take(self, seconds: float) -> None:
        """Waits for a turn, but takes one anyway after so long."""

    def give_back(self) -> None:
        """Ends a turn."""


class Waiter:
    """Waits by blocking the calling thread."""

    blocks = True

    async def work(
        self, nbytes: int, function: Callable[..., T], *args: Any, stop: Deadline | None = None
    ) -> T:
        """Calls a function that goes through so many bytes. It is over when this is, in any way.

        Args:
            stop: A deadline that the function watches, through which it can be cancelled.
        """
        return function(*args)

    async def pause(self, seconds: float, closed: threading.Event) -> bool:
        """Waits so long, or until the event is set. Returns whether it is."""
        return closed.wait(seconds)

    async def give_way(self) -> None:
        """Lets other calls run. Threads need no help with that."""

    def queue(self) -> Queue:
        """An empty queue."""
        return _BlockingQueue()

    def turns(self, count: int) -> Turns:
        """Turns for so many calls at once."""
        return Turns()
