"""The server under load from the C++ client: its memory, many streams, and small calls."""

from bench_cpp import timer
from harness import MIB
from server_process import memory, running

# The bytes of more than 2^31 float32 values.
HUGE = 4 * (2**31 + MIB)


def peak_memory(size):
    with running() as server, timer() as side:
        side("ours", "source", server.address, size // 4 * 4).call()
        return memory(server, "VmHWM")


def run(bench):
    if bench.wants(work := "server's peak memory, a stream of over 2^31 elements"):
        whole, tenth = peak_memory(HUGE), peak_memory(HUGE // 10)
        bench.record(work, whole, "MiB", at_most=200)
        bench.record(f"{work}, against a tenth", whole / tenth, "x", at_most=1.2)

    with running() as server, timer() as side:
        tcp, size = server.address, 1024 * MIB
        bench.compare(
            "64 concurrent streams over TCP, 1 GiB in all",
            side("ours", "streams-64", tcp, size),
            side("one stream", "stream", tcp, size, target=0.8),
            output="given",
            size=size,
            rounds=7,
        )
        bench.compare(
            "768 floats beside a bulk stream, p99",
            side("ours", "busy-stream", tcp, 768 * 4, calls=2000),
            side("health check", "busy-health", tcp, 0, calls=2000, target=1 / 2),
            output="given",
        )
