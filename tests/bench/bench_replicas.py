"""The command through two servers of one thread each, beside one such server, on loopback TCP.

The command and the servers share the machine, so with two cores its own work counts against it.
"""

import contextlib
import tempfile
from pathlib import Path

from bench_gguf import generate
from harness import BIN_DIR, ROOT, Command, Side, check_same_file
from server_process import running

# Each scheme, and whether it has a matrix.
WORKS = {
    f"GGUF of 94M to {scheme}{' with a matrix' * weighted}, two replicas": (scheme, weighted)
    for scheme, weighted in [("Q4_K_M", False), ("Q4_K_M", True), ("IQ4_XS", False)]
}


def run(bench):
    works = {work: job for work, job in WORKS.items() if bench.wants(work)}
    if not works:
        return
    with contextlib.ExitStack() as stack:
        # Not in /tmp, which may be memory.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "build")))
        source, matrix = generate(folder, "replicas", layers=2, width=2048, words=1000)
        a, b = (stack.enter_context(running("--threads=1")).address for _ in "ab")
        out = folder / "out.gguf"
        for work, (scheme, weighted) in works.items():
            command = BIN_DIR / "quantwire", "quantize", source, out, "--scheme", scheme
            two, one = (
                Command(
                    out, *command, *(matrix if weighted else ()), "--server", servers, cores=None
                )
                for servers in (f"{a},{b}", a)
            )
            bench.compare(
                work,
                Side("two", two, self_timed=True),
                Side("one replica", one, target=1.6, self_timed=True),
                output="file",
                rounds=5,
            )
            check_same_file(two, one)
