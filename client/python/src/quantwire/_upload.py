"""Cuts a tensor and its long parameter arrays into requests, for Convert and Observe alike."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from . import _wire
from ._arguments import Array
from ._deadline import Deadline
from ._encoding import Encoding, parameters_of, write_encoding
from ._errors import ArgumentError
from ._lanes import StreamLane
from ._replica import Replica
from ._source import Source
from .v1 import quantizer_pb2, tensor_pb2

_MAX_HEADER_VALUES = 1 << 14
_MAX_MESSAGE_VALUES = 1 << 18


@dataclasses.dataclass
class _Streamed:
    side: str
    name: str
    values: Array
    sent: int = 0


class Upload:
    """The requests of one attempt. The caller completes `request.header` before sending them."""

    def __init__(self, request: Any, source: Source, limits: quantizer_pb2.Limits) -> None:
        self.request = request
        self._source, self._limits = source, limits
        self._streamed: list[_Streamed] = []
        header = request.header
        header.shape.extend(source.shape)
        if source.begin or source.size:
            header.begin.extend(source.begin)
            header.size.extend(source.size)
        self.add_encoding("source", source.encoding)

    def add_encoding(self, side: str, encoding: Encoding) -> None:
        """Writes `header.source` or `header.target`, but for the arrays too long to go there."""
        long = []
        for name, values in parameters_of(encoding).items():
            if values.size == 1:
                continue
            if not values.size and all(self._source.result_shape()):
                # The wire cannot tell an empty array from none.
                raise ArgumentError(f"{side}.{name} is empty, but needs a value for each group")
            # Eight arrays of five-byte values leave half of a message for data.
            room = min(self._limits.max_parameters, self._limits.max_message_size // 128)
            if values.size > min(_MAX_HEADER_VALUES, room):
                long.append(name)
                self._streamed.append(_Streamed(side, name, values.ravel()))
                self.request.header.streamed.append(f"{side}.{name}")
        write_encoding(encoding, getattr(self.request.header, side), without=long)

    def is_one_request(self, lane: StreamLane) -> bool:
        """Whether the header and all the data go together."""
        return not self._streamed and self._source.nbytes <= lane.piece

    def requests(self, lane: StreamLane) -> Iterator[bytes]:
        """The serialized requests, paced as `Limits.max_parameters` asks."""
        source, request, start = self._source, self.request, 0
        while True:
            piece = lane.piece
            if source.count and any(s.sent < s.values.size for s in self._streamed):
                window = self._limits.max_parameters * source.nbytes // source.count
                piece = min(piece, source.whole_elements(window))
            stop = min(start + piece, source.nbytes)
            for field, parameters in self._parameters_before(stop):
                yield _wire.serialize(request, **{field: parameters})
                request = type(request)()
            if request is self.request or stop > start:
                if (message := lane.carry(request, start, stop)) is None:
                    return
                yield message
            if stop == source.nbytes:
                return
            request, start = type(request)(), stop

    def _parameters_before(self, stop: int) -> Iterator[tuple[str, bytes]]:
        source = self._source
        step = min(_MAX_MESSAGE_VALUES, self._limits.max_message_size // 8)
        for array in self._streamed:
            done, total = -(-stop * source.count // max(source.nbytes, 1)), source.count
            if array.side == "target":
                done, total = source.kept_before(done), source.kept_before(total)
            due = array.values.size
            if done < total:
                due = min(due, -(-done * due // total) + self._limits.max_parameters)
            while array.sent < due:
                values = array.values[array.sent : min(array.sent + step, due)]
                array.sent += values.size
                message = _wire.serialize(tensor_pb2.Parameters(), **{array.name: values})
                yield f"{array.side}_parameters", message

    @contextlib.contextmanager
    def stream(
        self, replica: Replica, method: str, lane: StreamLane, deadline: Deadline
    ) -> Iterator[Iterator[bytes]]:
        """The replies of a streaming method. Leaving early, as by Ctrl-C, cancels the call."""
        call = replica.call(method, self.requests(lane), deadline)
        try:
            yield call
        finally:
            call.cancel()
