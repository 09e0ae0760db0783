"""A gRPC channel whose messages are bytes, for the blocking client."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import grpc

from .._waiting import finish
from ..v1 import quantizer_pb2

Metadata = tuple[tuple[str, str], ...] | None

_SERVICE = quantizer_pb2.DESCRIPTOR.services_by_name["Quantizer"]
_STREAMING = ("ConvertStream", "Observe")


class Channel:
    """A call that fails raises `grpc.RpcError`. One that is left early is cancelled."""

    _library: Any = grpc

    def __init__(
        self,
        address: str,
        credentials: grpc.ChannelCredentials | None,
        options: list[tuple[str, Any]],
    ) -> None:
        if credentials:
            self._channel = self._library.secure_channel(address, credentials, options)
        else:
            self._channel = self._library.insecure_channel(address, options)
        kinds = dict.fromkeys(_STREAMING, self._channel.stream_stream)
        self._methods = {
            name: kinds.get(name, self._channel.unary_unary)(f"/{_SERVICE.full_name}/{name}")
            for name in _SERVICE.methods_by_name
        }

    def is_stale(self) -> bool:
        """Whether the caller needs a new channel in its place."""
        return False

    async def call(
        self, method: str, request: bytes, timeout: float | None, metadata: Metadata
    ) -> bytes:
        """The reply of a unary method."""
        reply: bytes = self._methods[method](request, timeout, metadata)
        return reply

    async def stream(
        self,
        method: str,
        requests: AsyncIterator[bytes],
        take: Callable[[bytes], Awaitable[None]],
        timeout: float | None,
        metadata: Metadata,
    ) -> None:
        """Calls `take` with each reply, while another thread or task sends the requests."""
        call = self._methods[method](_one_by_one(requests), timeout, metadata)
        try:
            for reply in call:
                await take(reply)
        finally:
            call.cancel()

    def probe(
        self, timeout: float, metadata: Metadata, note: Callable[[grpc.StatusCode], None]
    ) -> None:
        """Asks a question without waiting, and later calls `note` with how that ended."""
        # A call that nothing refers to is cancelled.
        self._probe = self._methods["GetCapabilities"].future(b"", timeout, metadata)
        self._probe.add_done_callback(lambda call: note(call.code()))

    async def close(self) -> None:
        """Cancels running calls."""
        self._channel.close()


def _one_by_one(requests: Any) -> Iterator[bytes]:
    while True:
        try:
            yield finish(anext(requests))
        except StopAsyncIteration:
            return
