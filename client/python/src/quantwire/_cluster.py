"""Spreads calls over replicas, and makes those that fail again."""

import itertools
import os
import random
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import grpc

from ._arguments import as_text
from ._deadline import Deadline
from ._errors import ArgumentError, Error, from_rpc
from ._region import disown_regions
from ._replica import Replica, closed_error
from ._security import Security
from ._shared_memory import SharedMemory

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_PASSING_CODES = (
    grpc.StatusCode.UNAVAILABLE,
    # A call that raced with a server's shutdown.
    grpc.StatusCode.CANCELLED,
    # A region that went with its server, or that another thread's failed call reclaimed.
    grpc.StatusCode.NOT_FOUND,
)
# Not the global generator: callers seed that one, often alike in every worker.
_jitter = random.SystemRandom()
_clusters: "weakref.WeakSet[Cluster]" = weakref.WeakSet()
# A forked child keeps its parent's channels here: even destroying one would touch its connection.
_inherited: list[object] = []


class Server(NamedTuple):
    """One replica and the memory shared with it."""

    replica: Replica
    memory: SharedMemory


class Cluster:
    """The replicas that an address names. A copy, pickled or forked, connects anew."""

    def __init__(self, address: str, security: Security, retries: int) -> None:
        self.addresses = [
            _absolute(part.strip()) for part in as_text(address, "address").split(",")
        ]
        if not all(self.addresses) or "://" in ",".join(self.addresses).replace("dns://", ""):
            raise ArgumentError(
                f'address is {address!r}, but must be "HOST:PORT", "unix:PATH" '
                "or several of them with commas between"
            )
        self._security, self._retries = security, retries
        self._closed = threading.Event()
        self._start()
        _clusters.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Cluster, (",".join(self.addresses), self._security, self._retries)

    def _start(self) -> None:
        replicas = (Replica(address, self._security) for address in self.addresses)
        self._servers = [Server(replica, SharedMemory(replica)) for replica in replicas]
        # Many short-lived clients must not all begin with the first replica.
        self._turns = itertools.count(_jitter.randrange(len(self._servers)))

    def run(self, attempt: Callable[[Server], T], deadline: Deadline) -> T:
        """Calls `attempt` with the next server. Each retry is a round of all of them."""
        first, count = next(self._turns), len(self._servers)
        failures = 0
        while not self._closed.is_set():
            server = self._servers[(first + failures) % count]
            try:
                return attempt(server)
            except grpc.RpcError as failure:
                error = from_rpc(failure, server.replica.address)
            except Error as failure:
                error = failure
            if self._closed.is_set():
                break
            if error.code != grpc.StatusCode.INVALID_ARGUMENT:
                server.replica.forget_capabilities()
            if not _may_pass(error):
                raise error
            failures += 1
            rounds, others_tried = divmod(failures, count)
            if not others_tried:
                pause = min(_FIRST_PAUSE * 2 ** min(rounds - 1, 16), _LONGEST_PAUSE)
                pause *= _jitter.uniform(0.8, 1.2)
                if rounds > self._retries or not deadline.allows(pause):
                    raise error
                self._closed.wait(pause)
        raise closed_error()

    def close(self) -> None:
        """Cancels running calls and refuses new ones."""
        self._closed.set()
        for replica, memory in self._servers:
            replica.close()
            memory.close()

    def _after_fork(self) -> None:
        _inherited.extend(server.replica for server in self._servers)
        was_closed, self._closed = self._closed.is_set(), threading.Event()
        self._start()
        if was_closed:
            self.close()


def _absolute(address: str) -> str:
    """Pins a socket's path, which is used again later and perhaps by another process."""
    if not address.startswith("unix:"):
        return address
    path = address.removeprefix("unix:").removeprefix("//")
    return path and f"unix:{os.path.join(os.getcwd(), path) if path[0] != '/' else path}"


def _may_pass(error: Error) -> bool:
    return error.code in _PASSING_CODES or error.limit in ("max_streams", "max_memory")


def _after_fork() -> None:
    disown_regions()
    for cluster in _clusters:
        cluster._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
