"""What the cases of several subjects share."""

import contextlib
import json
import math
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from driven import Refusal, tensor
from grpc import StatusCode as Code

TESTS = Path(__file__).parents[1]
NAN, INF = math.nan, math.inf
INT8, TENTH = {"dtype": "int8"}, {"dtype": "int8", "scale": [0.1]}
# One fits in a message. The other takes several, more than a socket holds, and a server's threads.
SMALL, LARGE = 24, 1 << 20

each, waits = pytest.mark.parametrize, pytest.mark.waits
each_size = each("size", [SMALL, LARGE], ids=["small", "large"])


def noise(*shape, seed=0):
    """Values that TENTH clips now and then."""
    return np.random.default_rng(seed).random(shape, np.float32) * 26 - 13


def tenths(values):
    return np.rint(values / np.float32(0.1)).clip(-128, 127).astype(np.int8)


def works(c, size=SMALL, **options):
    values = noise(size)
    q = c.quantize(tensor(values), TENTH, **options)
    assert np.array_equal(np.frombuffer(q.data, np.int8), tenths(values))
    return q


@contextlib.contextmanager
def refused(*words, code=Code.INVALID_ARGUMENT):
    """Words match whatever their case and underscores, which each language has its own way with."""
    with pytest.raises(Refusal) as caught:
        yield
    assert caught.value.code in (code if isinstance(code, tuple) else [code]), caught.value
    for word in words:
        assert word.lower().replace("_", "") in caught.value.message.lower().replace("_", "")


@contextlib.contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    took = time.monotonic() - start
    assert took < seconds, f"it took {took:.1f} s"


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def call_until_all_serve(c, *replicas, size=SMALL):
    before = {r: r.conversions() for r in replicas}
    eventually(lambda: works(c, size) and all(r.conversions() > n for r, n in before.items()))


def label(value):
    """A short name for a parameter of a case."""
    return json.dumps(value, separators=(",", ":"), default=repr).replace('"', "")[:60]


def importance(*shape):
    return noise(*shape, seed=1).ravel() ** 2


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


STATISTICS = {
    "format": "quantwire-statistics",
    "version": 1,
    "axis": 1,
    "parameter_shape": [2],
    "count": 6,
    "nan_count": 2,
    "infinite_count": 1,
    "min": [-2, None],
    "max": [1, None],
    "bins": [16256, 49152],
    "bin_counts": [2, 1],
}


def fail(code, limit=None, message="as scripted"):
    """A step of a script. A large result fails after its first bytes."""

    def step(replies, context):
        for reply in replies:
            if reply.HasField("report"):
                break
            yield reply
            if reply.data:
                break
        context.set_trailing_metadata([("quantwire-limit", limit)] if limit else [])
        context.abort(code, message)

    return step


def hold(seconds, ended=None):
    """A step that answers late, and sets `ended` when the call is over."""

    def step(replies, context):
        over = ended or threading.Event()
        context.add_callback(over.set)
        over.wait(seconds)
        yield from replies

    return step


each_older = each("older", ["mock", pytest.param("release", marks=pytest.mark.slow)])
