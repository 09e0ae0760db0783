"""TLS and the bearer token."""

import codecs
import dataclasses
from pathlib import Path

import grpc

from .._errors import ArgumentError
from .._paths import FilePath, as_path


@dataclasses.dataclass
class Security:
    """The options of `Client` that have these names. It holds paths, and never a secret."""

    tls: bool
    tls_ca: FilePath | None
    tls_cert: FilePath | None
    tls_key: FilePath | None
    tls_server_name: str | None
    token_file: FilePath | None

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ArgumentError("tls_cert and tls_key must be given together")
        # The files are read again later, perhaps from another working directory.
        for field in ("tls_ca", "tls_cert", "tls_key", "token_file"):
            if (path := getattr(self, field)) is not None:
                setattr(self, field, as_path(path, field).absolute())
        self.credentials()
        if self.tls_cert and self.tls_key:
            _check_pair(self.tls_cert, self.tls_key)
        if self.token_file:
            self.metadata()

    def credentials(self) -> grpc.ChannelCredentials | None:
        """What a new channel needs for TLS, or None for plain text."""
        if not (self.tls or self.tls_ca or self.tls_cert or self.tls_server_name):
            return None
        return grpc.ssl_channel_credentials(
            self._pem("tls_ca", b"CERTIFICATE"),
            self._pem("tls_key", b"PRIVATE KEY"),
            self._pem("tls_cert", b"CERTIFICATE"),
        )

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """What a call carries, given a token. That is read each time, so that it can be rotated."""
        token = self._read("token_file").decode("utf-8-sig", "replace").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ArgumentError(
                f"token_file {self.token_file} must hold one line of printable ASCII"
            )
        return (("authorization", f"Bearer {token}"),)

    def _pem(self, field: str, label: bytes) -> bytes | None:
        if getattr(self, field) is None:
            return None
        if label + b"-----" not in (pem := self._read(field)):
            raise ArgumentError(
                f"{field} {getattr(self, field)} holds no {label.decode().lower()} in PEM form"
            )
        return pem.removeprefix(codecs.BOM_UTF8)

    def _read(self, field: str) -> bytes:
        try:
            return Path(getattr(self, field)).read_bytes()
        except OSError as error:
            raise ArgumentError(f"{field} cannot be read: {error}") from None


def _check_pair(cert: FilePath, key: FilePath) -> None:
    """gRPC would only log this, and call the server unavailable."""
    import ssl  # Slow to import, and few clients need it.

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        # Python's OpenSSL may refuse more than gRPC's does, such as short keys.
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise ArgumentError(f"tls_key {key} is not the key of tls_cert {cert}") from None
