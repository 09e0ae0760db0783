"""The two ways that a tensor's bytes travel: inside the messages, or through shared memory."""

import collections
import threading
from typing import Any

import grpc
import numpy as np

from .. import _wire
from .._arguments import Array
from .._deadline import Deadline
from .._errors import Error, broken_reply
from .._source import Source, copy_bytes
from .._waiting import Waiter
from ..v1 import quantizer_pb2
from .cluster import Server
from .shared_memory import NoSharedMemoryError, Place

LANES = ("auto", "stream", "shared")

_STREAM_PIECE = 2 << 20
# Below this many bytes, input and result together, a message is as quick as shared memory.
_SMALL = 64 << 10
_SLOTS = 4
# More than any type's unit, which a piece may complete beyond its own share of the result.
_SLACK = 256
_ALIGNMENT = 64


class StreamLane:
    """One attempt to send a tensor, and the base of the other lane.

    `carry` runs on a thread or in a task of its own, while another handles the replies.

    Attributes:
        piece: The most input bytes for one request.
    """

    name = "stream"

    def __init__(self, source: Source, piece: int, waiter: Waiter) -> None:
        self._source, self._waiter = source, waiter
        self.piece = source.whole_elements(piece)

    async def carry(self, kind: Any, head: bytes, start: int, stop: int) -> bytes | None:
        """Adds a piece of the input to a serialized request; None once the lane is closed."""
        return await self._waiter.work(
            stop - start, lambda: _wire.serialize(kind, head, data=self._source.read(start, stop))
        )

    def collect(self, span: quantizer_pb2.SharedSpan, out: memoryview) -> None:
        """Brings the bytes of the result that the server wrote to `span` into `out`."""
        raise broken_reply("names shared memory that the request did not")

    def release(self) -> None:
        """Notes that the server is done with the oldest piece."""

    async def close(self, finished: bool) -> None:
        """Ends the attempt. Afterwards neither side touches its memory."""


class SharedLane(StreamLane):
    """Names arrays that lie in a region, and copies the others through a ring of slots."""

    name = "shared"

    @classmethod
    async def open(
        cls, server: Server, source: Source, result_size: int, out: Array | None, deadline: Deadline
    ) -> "SharedLane":
        """The lane, with a ring if it needs one."""
        memory, ring = server.memory, None
        places = await memory.find(source.raw), await memory.find(out)
        if places[0] is None or (result_size > 0 and places[1] is None):
            ring = await memory.take_ring(deadline)
        return cls(server, source, result_size, out, (*places, ring))

    def __init__(
        self,
        server: Server,
        source: Source,
        result_size: int,
        out: Array | None,
        places: tuple[Place | None, Place | None, Place | None],
    ) -> None:
        self._memory, waiter = server.memory, server.replica.waiter
        self._input, self._output, self._ring = places
        self._out_size = 0 if out is None else out.nbytes
        self._copy_out = result_size > 0 and self._output is None
        piece = source.nbytes
        if self._ring:
            copied_in = 0 if self._input else source.nbytes
            copied = copied_in + (result_size if self._copy_out else 0)
            self._slots = self._ring.region.array()
            self._free_slots = waiter.queue()
            self._busy_slots: collections.deque[int] = collections.deque()
            self._closed, self._copying = False, threading.Lock()
            slot_size = self._slots.size // _SLOTS // _ALIGNMENT * _ALIGNMENT
            for slot in range(_SLOTS):
                self._free_slots.put_nowait(slot * slot_size)
            # A slot holds a piece and then its result, less whichever needs no copy.
            piece = min(piece, (slot_size - _SLACK) * source.nbytes // max(copied, 1))
            piece -= piece % _ALIGNMENT if _ALIGNMENT < piece < source.nbytes else 0
            self._result_start = -(-piece // _ALIGNMENT) * _ALIGNMENT if copied_in else 0
            self._result_room = slot_size - self._result_start
        super().__init__(source, piece, waiter)

    async def carry(self, kind: Any, head: bytes, start: int, stop: int) -> bytes | None:
        request = kind()
        if self._output and not start:
            self._output.fill(request.shared_output, 0, self._out_size)
        if self._input:
            self._input.fill(request.shared_data, start, stop - start)
        if self._ring and stop > start:
            slot = await self._free_slots.get()
            with self._copying:
                if self._closed:
                    return None
                self._busy_slots.append(slot)
                if not self._input:
                    piece = self._slots[slot : slot + stop - start]
                    await self._waiter.work(piece.size, self._source.read_into, start, piece)
                    self._ring.fill(request.shared_data, slot, stop - start)
            if self._copy_out:
                self._ring.fill(request.shared_output, slot + self._result_start, self._result_room)
        return head + bytes(request.SerializeToString())

    def collect(self, span: quantizer_pb2.SharedSpan, out: memoryview) -> None:
        if self._copy_out:
            copy_bytes(self._slots[span.offset : span.offset + span.size], np.asarray(out))

    def release(self) -> None:
        if self._ring and self._busy_slots:
            self._free_slots.put_nowait(self._busy_slots.popleft())

    async def close(self, finished: bool) -> None:
        if self._ring:
            with self._copying:
                self._closed = True
            self._free_slots.put_nowait(0)  # Wakes a `carry` that waits for a slot.
        try:
            if not finished:
                await self._memory.reclaim([p.region for p in (self._output, self._ring) if p])
        finally:
            if self._ring:
                self._memory.give_back(self._ring.region)
        if finished and any(p and p.region.detached for p in (self._input, self._output)):
            raise Error("another call's failure took back this memory", grpc.StatusCode.NOT_FOUND)


def is_small(choice: str, nbytes: int) -> bool:
    """Whether an input and a result of so many bytes together travel inside their messages."""
    return nbytes < _SMALL and choice != "shared"


async def open_lane(
    choice: str,
    server: Server,
    source: Source,
    deadline: Deadline,
    result_size: int = 0,
    out: Array | None = None,
) -> StreamLane:
    """The lane for one attempt. `result_size` is in bytes, and `out` is where they should go."""
    helps = not is_small(choice, source.nbytes + result_size) and not server.memory.is_silent()
    if choice == "shared" or (choice == "auto" and helps):
        try:
            return await SharedLane.open(server, source, result_size, out, deadline)
        except NoSharedMemoryError:
            if choice == "shared":
                raise
    limits = (await server.replica.capabilities(deadline)).limits
    return StreamLane(
        source, min(_STREAM_PIECE, limits.max_message_size // 2), server.replica.waiter
    )
