"""The connection to one address."""

import ipaddress
import json
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc

from .._deadline import Deadline
from .._errors import closed_error
from .._waiting import Waiter
from ..v1 import quantizer_pb2
from .aio_channel import AioChannel
from .channel import Channel, Metadata
from .security import Security

UNANSWERED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
# A server that is silent for this long after a ping, or after a connection is opened, is given up.
PATIENCE_SECONDS = 7
# How long a connection may be quiet before a ping. Servers allow one every 5 s.
PING_SECONDS = 10
_CHANNEL_OPTIONS = (
    ("grpc.keepalive_time_ms", 1000 * PING_SECONDS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_timeout_ms", 1000 * PATIENCE_SECONDS),
    # A ping that sizes the window holds up the one that checks for life.
    ("grpc.http2.ping_timeout_ms", 1000 * PATIENCE_SECONDS),
    # Despite its name, this is the time that a connection may take.
    ("grpc.min_reconnect_backoff_ms", 1000 * PATIENCE_SECONDS),
    # A DNS name may stand for several replicas, which come and go.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # By default gRPC waits up to two minutes before it tries a restarted server again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # The client sends whole tensors again, so gRPC need not keep copies to do so.
    ("grpc.enable_retries", 0),
    # The global pool would hand a forked child its parent's connections.
    ("grpc.use_local_subchannel_pool", 1),
)


class Replica:
    """Calls methods with messages that are already bytes. It connects on first use.

    Attributes:
        silent: Whether it has yet to answer a probe, at first or since a call got no answer.
    """

    def __init__(self, address: str, security: Security, waiter: Waiter) -> None:
        self.address, self.waiter = address, waiter
        self._security = security
        self._lock = threading.Lock()
        self._closed = False
        self._channel: Channel | None = None
        self._capabilities: quantizer_pb2.GetCapabilitiesResponse | None = None
        self.silent = True
        self._probed = False

    async def call(self, method: str, request: bytes, deadline: Deadline) -> bytes:
        """The reply of a unary method."""
        timeout = deadline.left()
        try:
            return await self._connected().call(method, request, timeout, self._metadata())
        except ValueError:
            self._check_open()
            raise

    async def stream(
        self,
        method: str,
        requests: AsyncIterator[bytes],
        take: Callable[[bytes], Awaitable[None]],
        deadline: Deadline,
    ) -> None:
        """Calls `take` with each reply of a streaming method."""
        timeout = deadline.left()
        try:
            await self._connected().stream(method, requests, take, timeout, self._metadata())
        except ValueError:
            self._check_open()
            raise

    async def capabilities(self, deadline: Deadline) -> quantizer_pb2.GetCapabilitiesResponse:
        """What the server offers, asked once."""
        if (known := self._capabilities) is None:
            reply = await self.call("GetCapabilities", b"", deadline)
            known = self._capabilities = quantizer_pb2.GetCapabilitiesResponse.FromString(reply)
        return known

    def forget_capabilities(self) -> None:
        """Asks again next time, as the server may have restarted with other limits."""
        self._capabilities = None

    def probe(self) -> None:
        """While it is silent, keeps a question under way whose answer ends that. Never waits."""
        if self.silent:
            channel, metadata = self._connected(), self._metadata()
            with self._lock:
                was_probed, self._probed = self._probed, True
            try:
                if not was_probed:
                    channel.probe(PATIENCE_SECONDS, metadata, self._note_probe)
            except ValueError:  # The channel has just been closed.
                self._probed = False

    def is_name(self) -> bool:
        """Whether the address is a host's name, which may stand for several servers."""
        return isinstance(_host(self.address), str)

    def is_probed(self) -> bool:
        """Whether a probe is under way."""
        return self._probed

    def _note_probe(self, code: grpc.StatusCode) -> None:
        # A refusal, as of the token, is an answer too.
        if code not in (*UNANSWERED, grpc.StatusCode.CANCELLED):
            self.silent = False
        self._probed = False

    async def close(self) -> None:
        """Cancels running calls and refuses new ones."""
        with self._lock:
            self._closed = True
        if self._channel is not None:
            await self._channel.close()

    def _check_open(self) -> None:
        if self._closed:
            raise closed_error() from None

    def _metadata(self) -> Metadata:
        return self._security.metadata() if self._security.token_file else None

    def _connected(self) -> Channel:
        with self._lock:
            self._check_open()
            if self._channel is None or self._channel.is_stale():
                options: list[tuple[str, Any]] = list(_CHANNEL_OPTIONS)
                if _is_local(self.address):
                    options.append(("grpc.enable_http_proxy", 0))
                if credentials := self._security.credentials():
                    default = "localhost" if self.address.startswith("unix:") else None
                    if name := self._security.tls_server_name or default:
                        options.append(("grpc.ssl_target_name_override", name))
                kind = Channel if self.waiter.blocks else AioChannel
                self._channel, self._probed = kind(self.address, credentials, options), False
            return self._channel


def _host(address: str) -> str | ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The name or the number in an address of any of gRPC's forms. A Unix socket has none."""
    if address.startswith(("unix:", "unix-abstract:")):
        return None
    host = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/)?|:\d+$", "", address.lower()).strip("[].")
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host
    return getattr(ip, "ipv4_mapped", None) or ip


def _is_local(address: str) -> bool:
    """Whether an address is a Unix socket or on the loopback interface."""
    if isinstance(host := _host(address), str):
        return host.rpartition(".")[2] == "localhost"
    return host is None or host.is_loopback or host.is_unspecified
