"""The connection to one address."""

import json
import threading
from collections.abc import Iterator
from typing import Any

import grpc

from ._deadline import NEVER, Deadline
from ._errors import Error
from ._security import Security
from .v1 import quantizer_pb2

_SERVICE = quantizer_pb2.DESCRIPTOR.services_by_name["Quantizer"]
_STREAMING = ("ConvertStream", "Observe")
_CHANNEL_OPTIONS = (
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
        plans: What callers have worked out from the capabilities, which is forgotten with them.
    """

    def __init__(self, address: str, security: Security) -> None:
        self.address = address
        self._security = security
        self._lock = threading.Lock()
        self._closed = False
        self._channel: grpc.Channel | None = None
        self._methods: dict[str, Any] = {}
        self._capabilities: quantizer_pb2.GetCapabilitiesResponse | None = None
        self.plans: dict[object, Any] = {}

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
        self.plans.clear()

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


def closed_error() -> Error:
    """The failure of a call on a closed client."""
    return Error("the client is closed", grpc.StatusCode.CANCELLED)
