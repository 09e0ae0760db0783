"""The regions that a client holds on one server."""

import socket
import sys
import threading
import time
import weakref
from typing import NamedTuple

import grpc

from .._arguments import Array
from .._deadline import Deadline
from .._errors import Error, from_rpc
from .._waiting import SLOW
from ..v1 import quantizer_pb2
from .region import Region
from .replica import PATIENCE_SECONDS, Replica

_MIN_RING_SIZE, _RING_SIZE = 4 << 10, 32 << 20
# Each call that runs at the same time has a ring. So many are kept between calls, and a task waits
# so long for one of those before it makes another.
_IDLE_RINGS, _RING_WAIT_SECONDS = 4, 2.0
# How long calls that can do without it keep away from a side socket that did not answer.
_SILENT_SECONDS = 60


class NoSharedMemoryError(Error):
    """The server cannot share memory, or not so much now. The stream still works."""


class Place(NamedTuple):
    """Where some bytes lie.

    An attempt keeps the token that it began with, so that once the region is reclaimed, none of
    its requests can reach it.
    """

    region: Region
    token: bytes
    offset: int = 0

    def fill(self, span: quantizer_pb2.SharedSpan, start: int, size: int) -> None:
        """Makes `span` name `size` of these bytes."""
        span.token, span.offset, span.size = self.token, self.offset + start, size


class SharedMemory:
    """Creates regions, finds the one that an array lies in, and lends rings."""

    def __init__(self, replica: Replica) -> None:
        self._replica, self._waiter = replica, replica.waiter
        self._side_path: str | None = None
        if sys.platform == "linux" and replica.address.startswith("unix:"):
            self._side_path = replica.address.removeprefix("unix:") + ".shm"
        self._lock = threading.Lock()
        # Replaced and never changed, so that it can be read without the lock.
        self._regions: list[weakref.ref[Region]] = []
        self._idle_rings: list[Region] = []
        self._turns = self._waiter.turns(_IDLE_RINGS)
        self._reclaiming: set[object] = set()
        self._silent_until = 0.0

    def is_silent(self) -> bool:
        """Whether the side socket has lately left a ticket unanswered."""
        return time.monotonic() < self._silent_until

    async def create(self, size: int, deadline: Deadline) -> Region:
        """A new region, which the server frees when it is collected."""
        path = await self._require(deadline)
        side = socket.socket(socket.AF_UNIX)
        try:
            side.settimeout(min(deadline.left() or PATIENCE_SECONDS, PATIENCE_SECONDS))
            await self._waiter.work(SLOW, side.connect, path)
            request = quantizer_pb2.CreateRegionRequest(size=size).SerializeToString()
            reply = await self._replica.call("CreateRegion", request, deadline)
            ticket = quantizer_pb2.CreateRegionResponse.FromString(reply).ticket
            region = await self._waiter.work(SLOW, Region, side, ticket, size)
        except BaseException as error:
            side.close()
            if isinstance(error, OSError):
                deadline.left()
                message = f"shared memory is unavailable: {path}: {error}"
                if isinstance(error, TimeoutError):
                    self._silent_until = time.monotonic() + _SILENT_SECONDS
                raise NoSharedMemoryError(message, grpc.StatusCode.UNAVAILABLE) from error
            if isinstance(error, grpc.RpcError) and error.code() in (
                grpc.StatusCode.FAILED_PRECONDITION,
                grpc.StatusCode.RESOURCE_EXHAUSTED,
            ):
                refusal = from_rpc(error, self._replica.address)
                raise NoSharedMemoryError(str(refusal), refusal.code, refusal.limit) from None
            raise
        with self._lock:
            self._regions = [*(ref for ref in self._regions if ref()), weakref.ref(region)]
        return region

    async def find(self, raw: Array | None) -> Place | None:
        """Where these contiguous bytes lie, if that is in a live region."""
        if raw is None or not raw.size or not self._regions:
            return None
        address = raw.__array_interface__["data"][0]
        for ref in self._regions:
            if (region := ref()) and 0 <= address - region.address <= region.size - raw.nbytes:
                # This waits for as long as the region is being reclaimed.
                token = await self._waiter.work(SLOW if self._reclaiming else 0, region.live_token)
                return Place(region, token, address - region.address) if token else None
        return None

    async def reclaim(self, regions: list[Region]) -> None:
        """Returns once no call that has failed can write to these any more."""
        self._reclaiming.add(call := object())
        try:
            await self._waiter.work(SLOW, _reclaim_all, regions)
        finally:
            self._reclaiming.remove(call)

    async def take_ring(self, deadline: Deadline) -> Place:
        """A region for one call to copy through, to be given back when the server has stopped."""
        await self._require(deadline)
        await self._turns.take(min(deadline.left() or _RING_WAIT_SECONDS, _RING_WAIT_SECONDS))
        try:
            return await self._idle_or_new_ring(deadline)
        except BaseException:
            self._turns.give_back()
            raise

    async def _idle_or_new_ring(self, deadline: Deadline) -> Place:
        with self._lock:
            while self._idle_rings:
                ring = self._idle_rings.pop()
                if token := ring.live_token():
                    return Place(ring, token)
        largest = (await self._replica.capabilities(deadline)).limits.max_region_size
        if largest < _MIN_RING_SIZE:
            raise NoSharedMemoryError(
                f"max_region_size is {largest}, but a ring needs {_MIN_RING_SIZE} bytes",
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                "max_region_size",
            )
        ring = await self.create(min(_RING_SIZE, largest), deadline)
        return Place(ring, ring.live_token())

    def give_back(self, ring: Region) -> None:
        """Keeps a ring for the next call, or frees it."""
        self._turns.give_back()
        with self._lock:
            if ring.live_token() and len(self._idle_rings) < _IDLE_RINGS:
                self._idle_rings.append(ring)
                return
        ring.close()

    def close(self) -> None:
        """Lets the server free every region. Arrays in them stay valid."""
        with self._lock:
            regions = [region for ref in self._regions if (region := ref())]
            self._idle_rings.clear()
        for region in regions:
            region.close()

    async def _require(self, deadline: Deadline) -> str:
        if self._side_path is None:
            problem = f"needs Linux and a unix:PATH address, but this is {self._replica.address}"
        elif not (await self._replica.capabilities(deadline)).limits.max_region_size:
            problem = "is turned off on this server"
        else:
            return self._side_path
        raise NoSharedMemoryError(f"shared memory {problem}", grpc.StatusCode.FAILED_PRECONDITION)


def _reclaim_all(regions: list[Region]) -> None:
    for region in regions:
        region.reclaim()
