"""How long `quantwire.aio` holds up its event loop, seen by a task that sleeps 1 ms at a time."""

import asyncio
import statistics
import time

from bench_python import LARGE, SCALE, gaussian

import quantwire as qw
from conftest import Server

TICK = 0.001


async def longest_delay(job):
    task, longest = asyncio.ensure_future(job), 0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(TICK)
        longest = max(longest, time.perf_counter() - start - TICK)
    task.result()
    return longest


async def measure(bench, route, client, x):
    async def calibrate():
        await client.calibrate(await client.observe(x[:4096], axis=1), "int8", method="percentile")

    jobs = {
        "256 MiB": lambda: client.quantize(x, "int8", axis=0),
        "256 MiB transposed": lambda: client.quantize(x.T, "int8", scale=SCALE),
        "1,024 histograms": calibrate,
    }
    async with client:
        for name, job in jobs.items():
            if bench.wants(work := f"asyncio, {route}, {name}: longest delay"):
                delay = statistics.median([await longest_delay(job()) for _ in range(3)])
                bench.record(work, 1000 * delay, "ms", at_most=10)


def run(bench):
    server, x = Server(), gaussian(LARGE).reshape(-1, 1024)
    try:
        clients = {
            "stream": qw.aio.Client(server.address),
            "shared": qw.aio.Client(server.unix_address, lane="shared"),
            "embedded": qw.aio.Client.embedded(),
        }
        for route, client in clients.items():
            asyncio.run(measure(bench, route, client, x))
    finally:
        server.stop()
