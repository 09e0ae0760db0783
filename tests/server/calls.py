"""Talks to a server on the bare generated stubs, and reads its metrics."""

import contextlib
import mmap
import os
import queue
import re
import socket
import time
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import numpy as np
import pytest

from quantwire.v1 import quantizer_pb2 as pb
from quantwire.v1 import quantizer_pb2_grpc

Code = grpc.StatusCode
MIB = 1 << 20
# ./dev sanitize sets these.
SANITIZED = bool({"ASAN_OPTIONS", "TSAN_OPTIONS"} & os.environ.keys())
TIMEOUT = 60
SCALE = np.float32(0.02)
CONVERT_STREAM = "/quantwire.v1.Quantizer/ConvertStream"


def connect(address, credentials=None):
    """A channel with a connection of its own."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0)]
    if credentials is None:
        return grpc.insecure_channel(address, options)
    options.append(("grpc.ssl_target_name_override", "localhost"))
    return grpc.secure_channel(address, credentials, options)


def stub_for(address):
    return quantizer_pb2_grpc.QuantizerStub(connect(address))


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def int8_bytes(x, scale=SCALE):
    return np.clip(np.rint(x / scale), -128, 127).astype(np.int8).tobytes()


def header(*shape, **fields):
    """float32 to int8 with the scale SCALE, unless `fields` say otherwise."""
    usual = {"source": {"dtype": "float32"}, "target": {"dtype": "int8", "scale": [SCALE]}}
    return pb.ConvertHeader(shape=shape, **{**usual, **fields})


def whole(x, **fields):
    return pb.ConvertRequest(header=header(*x.shape, **fields), data=x.tobytes())


def in_chunks(x, size=MIB, **fields):
    data = x.tobytes()
    chunks = [pb.ConvertRequest(data=data[at : at + size]) for at in range(0, len(data), size)]
    return [pb.ConvertRequest(header=header(*x.shape, **fields)), *chunks]


def convert(stub, requests):
    return list(stub.ConvertStream(iter(requests), timeout=TIMEOUT))


def data_of(replies):
    return b"".join(reply.data for reply in replies)


def assert_serving(stub):
    x = floats(100)
    assert stub.Convert(whole(x), timeout=TIMEOUT).data == int8_bytes(x)


@contextlib.contextmanager
def fails(code, *words, limit=None, tensor=None):
    """Expects an error with this code, these words in its message, and these trailers."""
    with pytest.raises(grpc.RpcError) as caught:
        yield
    error = caught.value
    assert error.code() == code, error.details()
    for word in words:
        assert word in error.details()
    trailers = dict(error.trailing_metadata() or ())
    if limit is not None:
        assert trailers.get("quantwire-limit") == limit
    if tensor is not None:
        assert trailers.get("quantwire-tensor") == str(tensor)


class Stream:
    """A ConvertStream call that a test drives one message at a time."""

    def __init__(self, stub, *requests):
        self._requests = queue.SimpleQueue()
        self.call = stub.ConvertStream(iter(self._requests.get, None), timeout=TIMEOUT)
        self.send(*requests)

    def send(self, *requests):
        for request in requests:
            self._requests.put(request)

    def read(self):
        return next(self.call)

    def read_to_report(self):
        replies = [self.read()]
        while not replies[-1].HasField("report"):
            replies.append(self.read())
        return replies

    def finish(self, *requests):
        """Sends the last requests, and returns the replies that are left."""
        self.send(*requests, None)
        return list(self.call)

    def cancel(self):
        self.call.cancel()
        self.send(None)


def side_socket(server):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT)
    connection.connect(server.unix_address.removeprefix("unix:") + ".shm")
    return connection


class Region:
    """Shared memory, obtained as the proto describes."""

    def __init__(self, server, size):
        request = pb.CreateRegionRequest(size=size)
        self.ticket = stub_for(server.unix_address).CreateRegion(request, timeout=TIMEOUT).ticket
        self.connection = side_socket(server)
        self.connection.sendall(self.ticket)
        self.token, (fd,), _, _ = socket.recv_fds(self.connection, 16, 1)
        self.file = open(fd, "r+b", buffering=0)  # noqa: SIM115
        self.memory = mmap.mmap(fd, size)

    def span(self, offset, size):
        return pb.SharedSpan(token=self.token, offset=offset, size=size)

    def put(self, x, offset=0):
        self.memory[offset : offset + x.nbytes] = x.tobytes()
        return self.span(offset, x.nbytes)

    def result(self, replies):
        """The bytes of a result, from whichever lane each came by."""
        spans = ((r.shared_data.offset, r.shared_data.size, r.data) for r in replies)
        return b"".join(self.memory[at : at + size] + data for at, size, data in spans)

    def retire(self):
        self.connection.sendall(b"\0")
        self.token = self.connection.recv(16)

    def close(self):
        self.connection.close()
        self.file.close()


def http_get(server, path):
    """The status and body of a page."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{server.http}{path}", timeout=TIMEOUT) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def metric(server, name, **labels):
    """The sum of the series that have this name and these labels."""
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    samples = (line.rsplit(" ", 1) for line in http_get(server, "/metrics")[1].splitlines())
    return sum(
        float(value)
        for series, value in samples
        if series.partition("{")[0] == name and all(label in series for label in wanted)
    )


def threads(server):
    """The name of each of the server's threads, by its id."""
    names = {}
    for folder in Path(f"/proc/{server.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names[int(folder.name)] = (folder / "comm").read_text().strip()
    return names


def memory_status(server, field):
    """A size from /proc/PID/status, in bytes."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) << 10


def skip_if_sanitized():
    if SANITIZED:
        pytest.skip("a sanitizer has an allocator of its own, which holds more and never fails")


def wait_for(read, expected, seconds=20):
    """Asserts that `read()` comes to equal `expected`."""
    deadline = time.monotonic() + seconds
    while (value := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert value == expected
