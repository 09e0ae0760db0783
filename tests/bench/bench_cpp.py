"""Whole calls of the C++ client, float32 -> int8. Throughput counts the input's bytes."""

import contextlib
import statistics
import subprocess

import numpy as np
from harness import BIN_DIR, MIB, Side
from kernel_shim.library import THREADS, aligned, gaussian, memory_limit
from null_server import null_server
from server_process import running

LARGE = 256 * MIB


@contextlib.contextmanager
def timer():
    """Gives `side(name, work, address, ...)` for the works of cpp_client/client_bench.cc."""
    command = [BIN_DIR / "quantwire-client-bench"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as p:

        def side(name, work, address, size, calls=1, **options):
            def call():
                print(work, address, size, calls, file=p.stdin, flush=True)
                return float(p.stdout.readline())

            return Side(name, call, self_timed=True, **options)

        yield side


def stream(bench, work, address, null, size):
    if not bench.wants(work):
        return
    with timer() as side:
        peers = [
            side(f"no work, {kib} KiB", f"null-{kib << 10}", null, size)
            for kib in (256, 1024, 4096)
        ]
        seconds = [statistics.median(times) for times in bench.measure(*peers, rounds=3)]
        best = peers[np.argmin(seconds)]
        bench.compare(work, side("ours", "stream", address, size), best, output="given", size=size)


def shared(bench, work, kind, address, target=None):
    if not bench.wants(work):
        return
    x, out = gaussian(LARGE // 4), aligned(LARGE // 4, np.int8)
    limit = memory_limit(x, out, THREADS, target)
    with timer() as side:
        bench.compare(
            work, side("ours", kind, address, LARGE), limit, output="given", size=LARGE, rounds=15
        )


def latency(bench, work, address, null):
    with timer() as side:
        ours = side("ours", "stream", address, 768 * 4, calls=300)
        empty = side("empty call", "null-unary", null, 0, calls=300, yardstick=True)
        health = side("health check", "health", address, 0, calls=300, yardstick=True)
        bench.compare(work, ours, empty, health, output="given", rounds=25)


def run(bench):
    with (
        running() as server,
        null_server() as null,
        null_server(f"{server.unix_address}.null") as null_unix,
    ):
        tcp, unix = server.address, server.unix_address
        stream(bench, "ConvertStream from C++, Unix, 1 GiB", unix, null_unix, 1024 * MIB)
        stream(bench, "C++, stream over TCP, 256 MiB", tcp, null, LARGE)
        shared(bench, "C++, shared buffers, 256 MiB", "shared", unix, 0.8)
        shared(bench, "C++, ordinary buffers through the ring, 256 MiB", "ring", unix)
        latency(bench, "C++, 768 floats, median latency", unix, null_unix)
