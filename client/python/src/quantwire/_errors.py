"""The exception that every failure raises."""

import contextlib
from collections.abc import Iterator
from typing import Any

import grpc


class Error(Exception):
    """A failure. For bad arguments it is also a `ValueError`.

    Attributes:
        code: The gRPC status code.
        limit: The name of the server's limit that refused the call, if one did.
    """

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        limit: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.limit = limit


class ArgumentError(Error, ValueError):
    """A bad argument, whether the client or the server found it."""

    def __init__(self, message: str) -> None:
        super().__init__(message, grpc.StatusCode.INVALID_ARGUMENT)


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Puts `subject`, such as a file's name, before the message of a bad argument."""
    try:
        yield
    except ArgumentError as error:
        raise ArgumentError(f"{subject}: {error}") from None


def at_tensor(position: int, error: Error) -> Error:
    """The failure of a list, given that of the tensor at `position`."""
    message = f"tensor {position}: {error}"
    if isinstance(error, ArgumentError):
        return ArgumentError(message)
    return Error(message, error.code, error.limit)


def from_rpc(error: grpc.RpcError, address: str) -> Error:
    """Translates the failure of a call to `address`."""
    code, message = error.code(), error.details() or error.code().name
    if code == grpc.StatusCode.INVALID_ARGUMENT:
        return ArgumentError(message)
    if code == grpc.StatusCode.UNAVAILABLE:
        message = f"the server at {address} is unavailable: {message}"
    metadata: Any = error.trailing_metadata() or ()
    return Error(message, code, dict(iter(metadata)).get("quantwire-limit"))


def from_status(number: int, message: str, limit: str) -> Error:
    """Translates a failure of the embedded engine, whose codes have gRPC's numbers."""
    code = next(code for code in grpc.StatusCode if code.value[0] == number)
    if code == grpc.StatusCode.INVALID_ARGUMENT:
        return ArgumentError(message)
    return Error(message, code, limit or None)


def closed_error() -> Error:
    """The failure of a call on a closed client."""
    return Error("the client is closed", grpc.StatusCode.CANCELLED)


def broken_reply(problem: str) -> Error:
    """The failure of a call that ended well without a whole result."""
    return Error(f"the server's reply {problem}", grpc.StatusCode.DATA_LOSS)
