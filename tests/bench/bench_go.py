"""The Go client, timed around the whole call. client/go/internal/bench does the work."""

import contextlib
import functools
import subprocess
import tempfile

import numpy as np
from harness import ROOT, Side
from kernel_shim.library import LARGE, THREADS, aligned, gaussian, memory_limit
from null_server import null_server

from conftest import Server


@contextlib.contextmanager
def go_program():
    """Gives a function that has the program do a piece of work, and returns its seconds."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="qw-"))
        build = ["go", "build", "-o", f"{folder}/bench", "./internal/bench"]
        subprocess.run(build, cwd=ROOT / "client/go", check=True)
        server = Server()
        stack.callback(server.stop)
        command = [
            f"{folder}/bench",
            f"-count={LARGE}",
            f"-tcp={server.address}",
            f"-unix={server.unix_address}",
            f"-null-tcp={stack.enter_context(null_server())}",
            f"-null-unix={stack.enter_context(null_server(f'unix:{folder}/null'))}",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        program = stack.enter_context(subprocess.Popen(command, **pipes))

        def do(work):
            print(work, file=program.stdin, flush=True)
            return float(program.stdout.readline())

        yield do


def run(bench):
    with go_program() as do:

        def side(name, work, target=None):
            do(work)
            return Side(name, functools.partial(do, work), target, self_timed=True)

        size = 4 * LARGE
        if bench.wants(work := "Go, shared buffers, 256 MiB"):
            x, codes = gaussian(LARGE), aligned(LARGE, np.int8)
            limit = memory_limit(x, codes, THREADS, 0.8)
            loop = side("plain Go loop", "loop")
            bench.compare(
                work, side("ours", "buffers"), limit, loop, output="given", size=size, rounds=15
            )
        for output, ours, loop in ("given", "slices", "loop"), ("new", "new slice", "new loop"):
            if bench.wants(work := f"Go, a slice in, a {output} slice out, 256 MiB"):
                sides = side("ours", ours), side("plain Go loop", loop)
                bench.compare(work, *sides, output=output, size=size)
        if bench.wants(work := "Go, stream over TCP, 256 MiB"):
            chunks = "null 256 KiB", "null 1 MiB", "null 4 MiB"
            best = min(chunks, key=lambda chunk: min(do(chunk) for _ in range(3)))
            bench.compare(
                work, side("ours", "stream"), side("gRPC, no work", best), output="given", size=size
            )
        for socket, name in ("tcp", "TCP"), ("unix", "a Unix socket"):
            if bench.wants(work := f"Go, 768 floats over {name}, median latency"):
                empty = side("empty call", f"empty {socket}")
                bench.compare(
                    work, side("ours", f"vector {socket}"), empty, output="new", rounds=15
                )
