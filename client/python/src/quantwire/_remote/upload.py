"""Cuts a tensor and its long parameter arrays into requests, for Convert and Observe alike."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from .. import _wire
from .._arguments import Array
from .._encoding import MAX_HEADER_VALUES, Encoding, parameters_of, write_encoding
from .._normalization import Normalization
from .._source import Source
from ..v1 import quantizer_pb2, tensor_pb2
from .lanes import StreamLane

_MAX_MESSAGE_VALUES = 1 << 18
# More than the tags, lengths and spans beside a header.
_FRAMING = 128


class Upload:
    """How to send any tensor that has the shape, the encoding and the slice of `source`.

    Args:
        request: The first request, with the fields of its header that are the method's own.

    Attributes:
        kind: The class of the requests.
        head: The serialized header.
        is_long: Whether that leaves no room for data in its message.
        streamed: The arrays too long for the header, by side and name.
    """

    def __init__(
        self,
        request: Any,
        limits: quantizer_pb2.Limits,
        source: Source,
        target: Encoding | None = None,
    ) -> None:
        self.kind: Any = type(request)
        self._limits = limits
        self.streamed: dict[tuple[str, str], Array] = {}
        header = request.header
        header.shape.extend(source.shape)
        header.begin.extend(source.begin)
        header.size.extend(source.size)
        if source.normalization:
            _add_normalization(header, source.normalization)
        self._add_encoding(header, "source", source.encoding)
        if target is not None:
            self._add_encoding(header, "target", target)
        self.head: bytes = request.SerializeToString()
        self.is_long = len(self.head) > limits.max_message_size // 2 - _FRAMING

    def _add_encoding(self, header: Any, side: str, encoding: Encoding) -> None:
        long = []
        for name, values in parameters_of(encoding).items():
            if values.size == 1:
                continue
            # Twelve arrays of five-byte values leave half of a message for data.
            room = min(self._limits.max_parameters, self._limits.max_message_size // 128)
            if values.size > min(MAX_HEADER_VALUES, room):
                long.append(name)
                self.streamed[side, name] = values.ravel()
                header.streamed.append(f"{side}.{name}")
        write_encoding(encoding, getattr(header, side), without=long)

    async def requests(self, source: Source, lane: StreamLane) -> AsyncIterator[bytes]:
        """The serialized requests, paced as `Limits.max_parameters` asks."""
        unsent, head, start = dict(self.streamed), self.head, 0
        if self.is_long:
            yield head
            head = b""
        while True:
            piece = lane.piece
            if source.count and any(values.size for values in unsent.values()):
                window = self._limits.max_parameters * source.nbytes // source.count
                piece = min(piece, source.whole_elements(window))
            stop = min(start + piece, source.nbytes)
            for field, parameters in self._parameters_before(stop, source, unsent):
                yield _wire.serialize(self.kind, head, **{field: parameters})
                head = b""
            if head or stop > start:
                if (message := await lane.carry(self.kind, head, start, stop)) is None:
                    return
                yield message
            if stop == source.nbytes:
                return
            head, start = b"", stop

    def _parameters_before(
        self, stop: int, source: Source, unsent: dict[tuple[str, str], Array]
    ) -> Iterator[tuple[str, bytes]]:
        step = min(_MAX_MESSAGE_VALUES, self._limits.max_message_size // 8)
        for (side, name), values in self.streamed.items():
            done, total = -(-stop * source.count // max(source.nbytes, 1)), source.count
            if side == "target":
                done, total = source.kept_before(done), source.kept_before(total)
            due = values.size
            if done < total:
                due = min(due, -(-done * due // total) + self._limits.max_parameters)
            for start in range(values.size - unsent[side, name].size, due, step):
                part = values[start : min(start + step, due)]
                unsent[side, name] = values[start + part.size :]
                yield f"{side}_parameters", _wire.serialize(tensor_pb2.Parameters, **{name: part})


def _add_normalization(header: Any, normalization: Normalization) -> None:
    mean, std, channel_axis, unit_length = normalization
    rest = quantizer_pb2.Normalization(channel_axis=channel_axis, unit_length=unit_length)
    header.normalization.MergeFromString(
        _wire.serialize(type(rest), rest.SerializeToString(), mean=mean, std=std)
    )
    # A server that does not know the field would ignore it, but refuses this.
    header.streamed.append("normalization")
