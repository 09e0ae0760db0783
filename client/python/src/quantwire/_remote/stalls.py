"""Ends the calls that are stuck writing to a frozen server's Unix socket.

gRPC sends no ping, and lets no unary call end, while a write is under way. On TCP the kernel gives
such a write up. On a Unix socket nothing does, and gRPC offers no way to, not even by closing the
channel. So its socket is found among the process's descriptors, and shut down.
"""

import contextlib
import os
import select
import socket
import stat
import threading
import time
from collections.abc import Iterator

from .._deadline import Deadline

_TICK_SECONDS = 0.25


class StallWatch:
    """While calls run, a thread checks that the server at `path` goes on reading.

    A busy server does, since it holds a client back by flow control and not by a full socket.
    """

    def __init__(self, path: str, patience: float) -> None:
        self._path, self._patience = path, patience
        self._lock = threading.Lock()
        self._calls: dict[object, Deadline] = {}
        self._watching = False

    @contextlib.contextmanager
    def over(self, deadline: Deadline) -> Iterator[None]:
        """Watches over a call, which fails as unavailable if it is stuck."""
        call = object()
        try:
            with self._lock:
                self._calls[call] = deadline
                if not self._watching:
                    # Python starts no thread once it is exiting.
                    with contextlib.suppress(RuntimeError):
                        threading.Thread(target=self._watch, daemon=True).start()
                        self._watching = True
            yield
        finally:
            with self._lock:
                self._calls.pop(call, None)

    def _watch(self) -> None:
        earlier: dict[object, Deadline] = {}
        name, last_read = None, time.monotonic()
        while True:
            with self._lock:
                if not (calls := dict(self._calls)):
                    self._watching = False
                    return
            stuck = False
            if calls.keys() & earlier.keys():
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    name = name or _bound_name(self._path)
                    for connection in filter(_stays_full, _connections(name, stack)):
                        stuck = True
                        overdue = not all(deadline.allows(0) for deadline in calls.values())
                        if overdue or time.monotonic() - last_read > self._patience:
                            connection.shutdown(socket.SHUT_RDWR)
            if not stuck:
                last_read = time.monotonic()
                time.sleep(_TICK_SECONDS)
            earlier = calls


def _bound_name(path: str) -> str:
    """What the server calls its socket, which is not `path` beyond a link or a mount."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        probe.connect(path)
        return str(probe.getpeername())


def _connections(name: str, stack: contextlib.ExitStack) -> Iterator[socket.socket]:
    """This process's connections to a socket, as duplicates: an owner may close its own."""
    for fd in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            # Closing a duplicate of a file would drop the process's locks on it.
            if stat.S_ISSOCK(os.fstat(fd).st_mode):
                # This type keeps Python from changing whether the owner's socket blocks.
                kind = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)
                connection = socket.socket(socket.AF_UNIX, kind, 0, os.dup(fd))
                with contextlib.ExitStack() as own:
                    own.enter_context(connection)
                    if connection.getpeername() == name:
                        stack.enter_context(own.pop_all())
                        yield connection


def _stays_full(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLOUT)
    return not poll.poll(1000 * _TICK_SECONDS)
