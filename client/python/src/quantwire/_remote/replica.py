"""The connection to one address."""

import contextlib
import ipaddress
import json
import re
import threading
from collections.abc import Iterator
from typing import Any

import grpc

from .._deadline import NEVER, Deadline
from .._errors import closed_error
from ..v1 import quantizer_pb2
from .security import Security

_SERVICE = quantizer_pb2.DESCRIPTOR.services_by_name["Quantizer"]
_STREAMING = ("ConvertStream", "Observe")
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

    def __init__(self, address: str, security: Security) -> None:
        self.address = address
        self._security = security
        self._lock = threading.Lock()
        self._closed = False
        self._channel: grpc.Channel | None = None
        self._methods: dict[str, Any] = {}
        self._capabilities: quantizer_pb2.GetCapabilitiesResponse | None = None
        self.silent = True
        self._probe: Any = None

    def call(self, method: str, request: bytes | Iterator[bytes], deadline: Deadline) -> Any:
        """The reply of a unary method, or the call object of a streaming one."""
        invoke = self._methods.get(method) or self._connect()[method]
        timeout = None if deadline is NEVER else deadline.left()
        metadata = self._security.token_file and self._security.metadata()
        try:
            return invoke(request, timeout, metadata)
        except ValueError:
            self._check_open()
            raise

    def capabilities(self, deadline: Deadline) -> quantizer_pb2.GetCapabilitiesResponse:
        """What the server offers, asked once."""
        if (known := self._capabilities) is None:
            reply = self.call("GetCapabilities", b"", deadline)
            known = self._capabilities = quantizer_pb2.GetCapabilitiesResponse.FromString(reply)
        return known

    def forget_capabilities(self) -> None:
        """Asks again next time, as the server may have restarted with other limits."""
        self._capabilities = None

    def probe(self) -> None:
        """While it is silent, keeps a question under way whose answer ends that. Never waits."""
        if self.silent and not self.is_probed():
            metadata = self._security.token_file and self._security.metadata()
            with contextlib.suppress(ValueError):  # The channel has just been closed.
                probe = self._connect()["GetCapabilities"].future(b"", PATIENCE_SECONDS, metadata)
                self._probe = probe
                probe.add_done_callback(self._note_probe)

    def is_probed(self) -> bool:
        """Whether a probe is under way."""
        return self._probe is not None

    def _note_probe(self, probe: Any) -> None:
        # A refusal, as of the token, is an answer too.
        if probe.code() not in UNANSWERED:
            self.silent = False
        self._probe = None

    def close(self) -> None:
        """Cancels running calls and refuses new ones."""
        with self._lock:
            self._closed = True
        if self._channel is not None:
            self._channel.close()

    def _check_open(self) -> None:
        if self._closed:
            raise closed_error() from None

    def _connect(self) -> dict[str, Any]:
        with self._lock:
            self._check_open()
            if self._channel is None:
                options: list[tuple[str, Any]] = list(_CHANNEL_OPTIONS)
                if _is_local(self.address):
                    options.append(("grpc.enable_http_proxy", 0))
                if credentials := self._security.credentials():
                    default = "localhost" if self.address.startswith("unix:") else None
                    if name := self._security.tls_server_name or default:
                        options.append(("grpc.ssl_target_name_override", name))
                    channel = grpc.secure_channel(self.address, credentials, options)
                else:
                    channel = grpc.insecure_channel(self.address, options)
                self._channel = channel
                kinds = dict.fromkeys(_STREAMING, channel.stream_stream)
                self._methods = {
                    name: kinds.get(name, channel.unary_unary)(f"/{_SERVICE.full_name}/{name}")
                    for name in _SERVICE.methods_by_name
                }
            return self._methods


def _is_local(address: str) -> bool:
    """Whether an address in any of gRPC's forms is a Unix socket or on the loopback interface."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    host = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/)?|:\d+$", "", address.lower()).strip("[].")
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified
