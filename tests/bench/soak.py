"""Keeps a server under a mixed load, faults included, and watches its memory."""

import argparse
import collections
import contextlib
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import MIB, ROOT, Bench

sys.path += [str(ROOT / "tests"), str(ROOT / "tests" / "server")]

import calls
from server_process import memory, running

import quantwire as qw

BUDGET_MIB = 256
CLIENTS = 12
TARGETS = [
    {"dtype": "int8", "scale": 0.02},
    {"dtype": "int8"},
    {"dtype": "uint8", "axis": 1},
    {"dtype": "int4", "axis": 1, "block_size": 32},
    {"dtype": "float8_e4m3fn", "axis": 0},
    {"dtype": "q4_0"},
]
TENSORS = [calls.floats(rows, 768, seed=rows) for rows in (1, 40, 1500, 12_000)]


class Load:
    """Each job checks its result. A tensor must give the same bytes every time, on either lane."""

    def __init__(self, server):
        self.server = server
        self.answers = {}

    def same(self, key, answer):
        if not np.array_equal(self.answers.setdefault(key, answer), answer):
            raise AssertionError(f"{key} gave other bytes than before")

    def round_trip(self, client, x, choose):
        target = choose(TARGETS)
        q = client.quantize(x, **target)
        self.same((x.shape, str(target)), q.data.view(np.uint8))
        self.same((x.shape, str(target), "back"), client.dequantize(q)[-1].copy())

    def calibrate(self, client, x, choose):
        method = choose(["minmax", "percentile", "mse"])
        self.same(
            (x.shape, method), client.calibrate(client.observe(x), "int8", method=method).scale
        )

    def new_connection(self, client, x, _):
        with qw.Client(client.address, retries=20) as brief:
            shared = brief.empty(x.shape)
            shared[:] = x
            self.same((x.shape, "cast"), brief.cast(shared, "float16"))

    def bad_input(self, client, x, _):
        with contextlib.suppress(ValueError):
            client.quantize(x, "int8", scale=0)
            raise AssertionError("a scale of 0 was accepted")

    def abandoned_stream(self, _, x, choose):
        with calls.connect(self.server.address) as channel:
            stub = calls.quantizer_pb2_grpc.QuantizerStub(channel)
            stream = calls.Stream(stub, *calls.in_chunks(x)[:-1])
            time.sleep(choose([0, 0.01, 0.3]))
            stream.cancel()

    def scrape(self, *_):
        assert calls.metric(self.server, "quantwire_buffered_bytes") <= BUDGET_MIB * MIB

    def run(self, seed, end):
        """Counts the jobs done by then."""
        choose = random.Random(seed).choice
        jobs = [self.calibrate, self.new_connection, self.bad_input, self.abandoned_stream]
        jobs += [self.scrape, *[self.round_trip] * 5]
        done = collections.Counter()
        address = (self.server.address, self.server.unix_address)[seed % 2]
        with qw.Client(address, retries=20) as client:
            while time.monotonic() < end:
                job = choose(jobs)
                job(client, choose(TENSORS), choose)
                done[job.__name__] += 1
        return done


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=10)
    minutes = parser.parse_args().minutes
    with running(f"--max-memory={BUDGET_MIB}MiB") as server, ThreadPoolExecutor(CLIENTS) as pool:
        load, end = Load(server), time.monotonic() + 60 * minutes
        clients = [pool.submit(load.run, seed, end) for seed in range(CLIENTS)]
        # Shared regions are the clients' memory, so they are left out.
        halves = [], []
        while (left := end - time.monotonic()) > 0:
            halves[left < 30 * minutes].append(memory(server, "RssAnon"))
            time.sleep(0.1)
        done = sum((client.result() for client in clients), collections.Counter())
        for held in ("quantwire_streams", "quantwire_buffered_bytes", "quantwire_regions"):
            calls.wait_for(lambda held=held: calls.metric(server, held), 0)
        converted = calls.metric(server, "quantwire_bytes_total", direction="in")
        time.sleep(6)  # The server returns free memory every 5 seconds.
        at_rest = memory(server, "RssAnon")

    print(f"{converted / 1e9:.1f} GB in {done.total()} jobs: {dict(done)}")
    first, second = map(np.mean, halves)
    bench = Bench()
    bench.begin("soak")
    work = f"{minutes:g} minutes of mixed load"
    bench.record(f"{work}, peak memory", max(map(max, halves)), "MiB", at_most=BUDGET_MIB)
    bench.record(
        f"{work}, mean added by the second half", max(0, 100 * (second / first - 1)), "%", at_most=5
    )
    bench.record(f"{work}, memory kept afterwards", at_rest, "MiB", at_most=32)
    sys.exit(any(row.verdict != "met" for row in bench.rows))


if __name__ == "__main__":
    main()
