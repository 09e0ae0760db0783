"""The command through two servers of one thread each, beside one such server, on loopback TCP.

The command and the servers share the machine, so with two cores its own work counts against it.
"""

import tempfile
from pathlib import Path

from bench_gguf import generate
from harness import BIN_DIR, ROOT, Command, Side, check_same_file
from server_process import running

# Each scheme, whether it has a matrix, and the servers' loops. Scalar ones leave the command a far
# smaller share of the work, as it has when the servers are elsewhere.
WORKS = {
    f"GGUF of 94M to {scheme}{' with a matrix' * weighted}, two replicas, {isa}": job
    for job in [("Q4_K_M", False, "auto"), ("Q4_K_M", True, "auto"), ("Q4_K_M", False, "scalar")]
    for scheme, weighted, isa in [job]
}


def compare(bench, work, out, command, isa):
    flags = "--threads=1", f"--isa={isa}"
    with running(*flags) as a, running(*flags) as b:
        two, one = (
            Command(out, *command, "--server", servers, cores=None)
            for servers in (f"{a.address},{b.address}", a.address)
        )
        bench.compare(
            work,
            Side("two", two, self_timed=True),
            Side("one replica", one, target=1.6, self_timed=True),
            output="file",
            rounds=5,
        )
    check_same_file(two, one)


def run(bench):
    works = {work: job for work, job in WORKS.items() if bench.wants(work)}
    if not works:
        return
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        source, matrix = generate(Path(scratch), "replicas", layers=2, width=2048, words=1000)
        out = Path(scratch, "out.gguf")
        for work, (scheme, weighted, isa) in works.items():
            command = BIN_DIR / "quantwire", "quantize", source, out, "--scheme", scheme
            compare(bench, work, out, (*command, *(matrix if weighted else ())), isa)
