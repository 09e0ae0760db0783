"""Spreads calls over replicas, and makes those that fail again."""

import itertools
import os
import random
import re
import threading
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

import grpc

from .._arguments import as_text
from .._deadline import Deadline
from .._errors import ArgumentError, Error, closed_error, from_rpc
from .._waiting import SLOW, Waiter
from .region import disown_regions
from .replica import PING_SECONDS, UNANSWERED, Replica
from .security import Security
from .shared_memory import SharedMemory
from .stalls import StallWatch

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
# How long a first call waits to hear from every replica, once it has heard from one.
_GRACE = 0.25
_PASSING_CODES = (
    grpc.StatusCode.UNAVAILABLE,
    # A call that raced with a server's shutdown.
    grpc.StatusCode.CANCELLED,
    # A region that went with its server, or that another thread's failed call reclaimed.
    grpc.StatusCode.NOT_FOUND,
)
# How a server refuses what only a later release knows, as another replica may during an upgrade.
_UNKNOWN_TYPE = re.compile(r'(source|target)\.dtype is ".*", but must be one of')
_UNKNOWN_FIELD = re.compile(r'streamed has "(\w+)"')
# Not the global generator: callers seed that one, often alike in every worker.
_jitter = random.SystemRandom()
_clusters: "weakref.WeakSet[Cluster]" = weakref.WeakSet()
# A forked child keeps its parent's channels here: even destroying one would touch its connection.
_inherited: list[object] = []


class Server(NamedTuple):
    """One replica and the memory shared with it."""

    replica: Replica
    memory: SharedMemory
    stalls: StallWatch | None


class Cluster:
    """The replicas that an address names. A copy, pickled or forked, connects anew."""

    def __init__(self, address: str, security: Security, retries: int, waiter: Waiter) -> None:
        self.addresses = [
            _absolute(part.strip()) for part in as_text(address, "address").split(",")
        ]
        bare_path = any(part.startswith(("/", "./", "../")) for part in self.addresses)
        url = "://" in ",".join(self.addresses).replace("dns://", "")
        if bare_path or url or not all(self.addresses):
            raise ArgumentError(
                f'address is {address!r}, but must be "HOST:PORT", "unix:PATH" '
                "or several of them with commas between"
            )
        self._security, self._retries, self.waiter = security, retries, waiter
        self._closed = threading.Event()
        self._start()
        _clusters.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Cluster, (",".join(self.addresses), self._security, self._retries, self.waiter)

    def _start(self) -> None:
        self._servers = [
            _server(address, self._security, self.waiter) for address in self.addresses
        ]
        self._has_met = False
        # Many short-lived clients must not all begin with the first replica.
        self._turns = itertools.count(_jitter.randrange(len(self._servers)))

    async def run(self, attempt: Callable[[Server], Awaitable[T]], deadline: Deadline) -> T:
        """Calls `attempt` with the next server. Each retry is a round of all of them."""
        servers, retries = await self._in_turn(deadline), 0
        while True:
            errors, hopeful = [], False
            for server in servers:
                try:
                    return await self._attempt(attempt, server, deadline)
                except Error as error:
                    lack = _lack(error, server.replica.address)
                    if self._closed.is_set() or not (lack or _may_pass(error)):
                        raise
                    # A name may stand for a newer server too.
                    hopeful |= not lack or server.replica.is_name()
                    errors.append(lack or error)
            # A replica that answered has more to say than one that is away.
            failure = max(reversed(errors), key=lambda e: e.code != grpc.StatusCode.UNAVAILABLE)
            if not hopeful or retries == self._retries:
                raise failure
            pause = min(_FIRST_PAUSE * 2 ** min(retries, 16), _LONGEST_PAUSE)
            pause *= _jitter.uniform(0.8, 1.2)
            if not deadline.allows(pause):
                message = f"the timeout leaves no time to try again: {failure}"
                raise Error(message, grpc.StatusCode.DEADLINE_EXCEEDED, failure.limit)
            await self.waiter.pause(pause, self._closed)
            retries += 1

    async def _attempt(
        self, attempt: Callable[[Server], Awaitable[T]], server: Server, deadline: Deadline
    ) -> T:
        """One attempt. A failure is an `Error`, and what it says of the replica is noted."""
        if self._closed.is_set():
            raise closed_error()
        try:
            if server.stalls is None:
                return await attempt(server)
            with server.stalls.over(deadline):
                return await attempt(server)
        except grpc.RpcError as failure:
            error = from_rpc(failure, server.replica.address)
        except Error as failure:
            error = failure
        if error.code != grpc.StatusCode.INVALID_ARGUMENT:
            server.replica.forget_capabilities()
        if error.code in UNANSWERED:
            server.replica.silent = True
        raise closed_error() if self._closed.is_set() else error

    async def _in_turn(self, deadline: Deadline) -> list[Server]:
        """The order for one call: those that answer take turns, and the others come last."""
        if len(self._servers) == 1 or self._closed.is_set():
            return self._servers
        for server in self._servers:
            server.replica.probe()
        if not self._has_met:
            await self._meet(deadline)
        sound: list[Server] = []
        silent: list[Server] = []
        for server in self._servers:
            (silent if server.replica.silent else sound).append(server)
        turn = next(self._turns)
        return _rotated(sound, turn) + _rotated(silent, turn)

    async def _meet(self, deadline: Deadline) -> None:
        """Waits for the first probes, so that not even the first call goes to a silent one."""
        replicas, end = [server.replica for server in self._servers], time.monotonic() + _GRACE
        while any(replica.is_probed() for replica in replicas):
            if await self.waiter.pause(0.001, self._closed):
                break
            late = time.monotonic() > end or not deadline.allows(_GRACE)
            if late and not all(replica.silent for replica in replicas):
                break
            deadline.left()
        self._has_met = True

    async def close(self) -> None:
        """Cancels running calls and refuses new ones."""
        self._closed.set()
        for replica, _, _ in self._servers:
            await replica.close()
        for _, memory, _ in self._servers:
            await self.waiter.work(SLOW, memory.close)

    def _after_fork(self) -> None:
        _inherited.extend(server.replica for server in self._servers)
        was_closed, self._closed = self._closed.is_set(), threading.Event()
        self._start()
        if was_closed:
            self._closed.set()


def _server(address: str, security: Security, waiter: Waiter) -> Server:
    replica, path = Replica(address, security, waiter), address.removeprefix("unix:")
    watched = path != address and os.name == "posix"
    stalls = StallWatch(path, PING_SECONDS) if watched else None
    return Server(replica, SharedMemory(replica), stalls)


def _rotated(servers: list[Server], turn: int) -> list[Server]:
    first = turn % max(len(servers), 1)
    return servers[first:] + servers[:first]


def _absolute(address: str) -> str:
    """Pins a socket's path, which is used again later and perhaps by another process."""
    if not address.startswith("unix:"):
        return address
    path = address.removeprefix("unix:").removeprefix("//")
    return path and f"unix:{os.path.join(os.getcwd(), path) if path[0] != '/' else path}"


def _lack(error: Error, address: str) -> Error | None:
    """The error to show, if this one says that the server is too old for the request."""
    if error.code != grpc.StatusCode.INVALID_ARGUMENT:
        return None
    if field := _UNKNOWN_FIELD.match(str(error)):
        return ArgumentError(f"the server at {address} is too old to take {field[1]}")
    return error if _UNKNOWN_TYPE.match(str(error)) else None


def _may_pass(error: Error) -> bool:
    return error.code in _PASSING_CODES or error.limit in ("max_streams", "max_memory")


def _after_fork() -> None:
    disown_regions()
    for cluster in _clusters:
        cluster._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
