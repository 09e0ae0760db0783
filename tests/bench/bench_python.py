"""Whole calls of the Python client, float32 -> int8. Throughput counts the input's bytes.

Peers run in this process, on as many threads as the server has.
"""

import functools
import itertools
import statistics
import time

import grpc
import numpy as np
from formulas import quantizing_anew, quantizing_into
from harness import MIB, Side
from null_server import null_server

import quantwire as qw
from conftest import Server

LARGE = 256 * MIB
# Clips 1% of a standard normal distribution.
SCALE = np.float32(2.576 / 127.5)
SERVICE = "/quantwire.v1.Quantizer"
STREAM, LATENCY = "Python, stream over TCP, 256 MiB", "Python, 768 floats, median latency"


def gaussian(size):
    return np.resize(np.random.default_rng(0).standard_normal(1 << 20, np.float32), size // 4)


def shared_call(client, x):
    shared, out = client.empty(x.shape, "float32"), client.empty(x.shape, "int8")
    shared[...] = x
    return lambda: client.quantize(shared, "int8", scale=SCALE, out=out)


def against_peers(bench, work, call, peers, targets, output, idle=None):
    np.testing.assert_array_equal(call().data, peers["ONNX Runtime"]())
    sides = (Side(name, peer, targets.get(name)) for name, peer in peers.items())
    bench.compare(work, Side("ours", call), *sides, output=output, size=LARGE, idle=idle)


def sidecar(bench, client, x):
    threads = client.capabilities().threads
    for pace, idle in ("back to back", None), ("0.3 s apart", 0.3):
        if bench.wants(work := f"Python, shared arrays, {pace}, 256 MiB"):
            call, peers = shared_call(client, x), quantizing_into(x, SCALE, threads)
            against_peers(bench, work, call, peers, {"ONNX Runtime": 1.0}, "given", idle)
    if bench.wants(work := "Python, ordinary arrays, 256 MiB"):
        call = functools.partial(client.quantize, x, "int8", scale=SCALE)
        peers, targets = quantizing_anew(x, SCALE, threads), {"PyTorch": 0.8, "numpy": 3}
        against_peers(bench, work, call, peers, targets, "new")
    if bench.wants(work := "Python, ordinary arrays, last axis of 1024, 256 MiB"):
        rows, scale = x.reshape(-1, 1024), SCALE * np.linspace(0.9, 1.1, 1024, dtype=np.float32)
        call = functools.partial(client.quantize, rows, "int8", scale=scale, axis=1)
        peers = quantizing_anew(rows, scale, threads, axis=1)
        targets = dict.fromkeys(("ONNX Runtime", "PyTorch", "numpy"), 2)
        against_peers(bench, work, call, peers, targets, "new")


def stream(bench, client, null, x):
    """The peer sends the array's bytes with no Protobuf at all, and drops the replies."""
    method, raw = null.stream_stream(f"{SERVICE}/ConvertStream"), x.view(np.uint8)

    def no_work(piece):
        def call():
            for _ in method(raw[at : at + piece].tobytes() for at in range(0, raw.size, piece)):
                pass

        return Side(f"no work, {piece >> 10} KiB", call)

    peers = [no_work(kib << 10) for kib in (256, 1024, 4096)]
    best = peers[np.argmin([statistics.median(t) for t in bench.measure(*peers, rounds=3)])]
    out = np.empty(x.shape, np.int8)
    ours = Side("ours", lambda: client.quantize(x, "int8", scale=SCALE, out=out))
    bench.compare(STREAM, ours, best, output="given", size=LARGE)


def latency(bench, client, null, x):
    def median_of(call):
        def timed():
            start = time.perf_counter()
            call()
            return time.perf_counter() - start

        return lambda: statistics.median(timed() for _ in range(300))

    method = null.unary_unary(f"{SERVICE}/Convert")
    vectors = itertools.cycle(x[: 768 * 1000].reshape(-1, 768))
    call = median_of(lambda: client.quantize(next(vectors), "int8", scale=SCALE))
    ours = Side("ours", call, self_timed=True)
    empty = Side("empty call", median_of(lambda: method(b"")), self_timed=True)
    bench.compare(LATENCY, ours, empty, output="new", rounds=15)


def run(bench):
    server, x = Server(), gaussian(LARGE)
    try:
        with qw.Client(server.unix_address, lane="shared") as client:
            sidecar(bench, client, x)
        if bench.wants(STREAM):
            with (
                qw.Client(server.address) as client,
                null_server() as address,
                grpc.insecure_channel(address, [("grpc.enable_retries", 0)]) as null,
            ):
                stream(bench, client, null, x)
        if bench.wants(LATENCY):
            with (
                qw.Client(server.unix_address) as client,
                null_server(f"{server.unix_address}.null") as address,
                grpc.insecure_channel(address) as null,
            ):
                latency(bench, client, null, x)
    finally:
        server.stop()
