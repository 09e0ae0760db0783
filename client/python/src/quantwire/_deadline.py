"""The time that a whole call may take, over all its requests and retries."""

import datetime
import math
import numbers
import re
import time

import grpc

from ._errors import ArgumentError, Error

Timeout = float | str | datetime.timedelta | None

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = rf"(\d+(?:\.\d*)?|\.\d+) *({'|'.join(_SECONDS_IN)}) *"
# gRPC takes a wait that overflows its clock for one that has passed.
_FOREVER = 1e9


class Deadline:
    """The moment `timeout` from now; never, for None."""

    def __init__(self, timeout: Timeout) -> None:
        self._timeout = math.inf if timeout is None else _seconds(timeout)
        self._end = time.monotonic() + self._timeout if self._timeout < _FOREVER else math.inf

    def left(self) -> float | None:
        """The seconds left, as gRPC takes them. Raises if there are none."""
        if self._end == math.inf:
            return None
        if (seconds := self._end - time.monotonic()) <= 0:
            raise Error(
                f"the timeout of {self._timeout:g} s has passed", grpc.StatusCode.DEADLINE_EXCEEDED
            )
        return seconds

    def expire(self) -> None:
        """Brings the moment forward to now, from any thread."""
        self._end = -math.inf

    def allows(self, seconds: float) -> bool:
        """Whether time would be left after waiting so long."""
        return time.monotonic() + seconds < self._end


def _seconds(timeout: object) -> float:
    if isinstance(timeout, datetime.timedelta):
        return timeout.total_seconds()
    if isinstance(timeout, str):
        text = timeout.strip() + ("s" if re.fullmatch(r"[\d.]+", timeout.strip()) else "")
        if re.fullmatch(f"(?:{_TERM})+", text):
            return sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_TERM, text))
    elif isinstance(timeout, numbers.Real) and not math.isnan(timeout):
        return float(timeout)
    raise ArgumentError(
        f'timeout is {timeout!r}, but must be seconds, a time such as "30s" or "1m30s", or None'
    )
