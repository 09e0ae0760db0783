"""The time that a whole call may take, over all its requests and retries."""

import math
import numbers
import time

import grpc

from ._errors import ArgumentError, Error

# gRPC takes a wait that overflows its clock for one that has passed.
_FOREVER = 1e9


class Deadline:
    """The moment `timeout` seconds from now; never, for None."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._end = math.inf
        if timeout is not None:
            if not isinstance(timeout, numbers.Real) or math.isnan(timeout):
                raise ArgumentError(f"timeout is {timeout!r}, but must be seconds or None")
            if timeout < _FOREVER:
                self._end = time.monotonic() + float(timeout)

    def left(self) -> float | None:
        """The seconds left, as gRPC takes them. Raises if there are none."""
        if self._end == math.inf:
            return None
        if (seconds := self._end - time.monotonic()) <= 0:
            raise Error(
                f"the timeout of {self._timeout} s has passed", grpc.StatusCode.DEADLINE_EXCEEDED
            )
        return seconds

    def allows(self, seconds: float) -> bool:
        """Whether time would be left after waiting so long."""
        return time.monotonic() + seconds < self._end


NEVER = Deadline(None)
