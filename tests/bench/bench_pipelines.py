"""Embeddings and Parquet files through the Python client, beside the same jobs in process."""

import contextlib
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import MIB, Side

import quantwire as qw
from conftest import Server
from quantwire import arrow

WIDTH = 384
SCALE = np.float32(0.002)
PARQUET_ROWS = 50_000


def embeddings(rows):
    """Random unit vectors."""
    x = np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x


def to_8_bits(bench, client, caller="Python", target=2):
    """Every side has its ranges already, and returns a new array."""
    if not bench.wants(work := f"{caller}, 200,000 x 384 embeddings to 8 bits"):
        return
    import faiss
    from sentence_transformers import quantize_embeddings

    from peers.runtimes import faiss_codes

    faiss.omp_set_num_threads(client.capabilities().threads)
    x = embeddings(200_000)
    index, statistics = faiss_codes.trained_index(x), client.observe(x, axis=1, range_only=True)
    ranges = np.stack([statistics.min, statistics.max])
    peers = {
        "faiss": lambda: index.sa_encode(x),
        "sentence-transformers": lambda: quantize_embeddings(x, "uint8", ranges=ranges),
    }
    for profile, peer in peers.items():
        encoding = client.calibrate(statistics, "uint8", profile=profile)

        def ours(encoding=encoding):
            return client.quantize(x, encoding).data

        assert np.array_equal(ours(), peer())
        sides = (Side(name, call, target) for name, call in peers.items())
        bench.compare(
            f"{work}, {profile}", Side("ours", ours), *sides, output="new", size=x.nbytes, rounds=5
        )


def input_table():
    vectors = pa.FixedSizeListArray.from_arrays(embeddings(PARQUET_ROWS).ravel(), WIDTH)
    return pa.table({"id": np.arange(PARQUET_ROWS), "embedding": vectors})


def write_input(path, copies):
    table = input_table()
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)
    return path


def in_pyarrow_and_numpy(source, destination, compression):
    with pq.ParquetFile(source) as file:
        schema = file.schema_arrow.set(1, pa.field("embedding", pa.list_(pa.int8(), WIDTH)))
        with pq.ParquetWriter(destination, schema, compression=compression) as writer:
            for batch in file.iter_batches(8192):
                x = batch["embedding"].flatten().to_numpy()
                codes = np.clip(np.rint(x / SCALE), -128, 127).astype(np.int8)
                vectors = pa.FixedSizeListArray.from_arrays(codes, WIDTH)
                writer.write_batch(pa.record_batch([batch["id"], vectors], schema))


def in_quantwire(client, source, destination, compression="snappy"):
    destination.unlink(missing_ok=True)
    job = (client, source, destination, "embedding", "int8")
    arrow.quantize_parquet(*job, scale=SCALE, compression=compression)


def peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def stream_of(copies):
    batches = input_table().to_batches(8192) * copies
    return pa.RecordBatchReader.from_batches(batches[0].schema, iter(batches))


def whole_job(source, destination, route):
    """The seconds of one job, and the peak memory of its process and of any server together."""
    with contextlib.ExitStack() as stack:
        pids, client = [os.getpid()], qw.Client.embedded()
        if route == "sidecar":
            stack.callback((server := Server()).stop)
            pids, client = [*pids, server.process.pid], qw.Client(server.unix_address)
        data = stream_of(source) if route == "from a stream" else source
        start = time.perf_counter()
        in_quantwire(stack.enter_context(client), data, destination)
        return time.perf_counter() - start, sum(map(peak_memory, pids))


def parquet(bench, sidecar, folder):
    source, ours, theirs = (folder / f"{name}.parquet" for name in ("in", "ours", "theirs"))
    embedded = qw.Client.embedded()
    for route, client, compression, target in (
        ("embedded", embedded, "snappy", 1.5),
        ("embedded", embedded, "zstd", 1.5),
        ("sidecar", sidecar, "snappy", 1.0),
    ):
        rows = 4 * PARQUET_ROWS
        if bench.wants(work := f"Parquet to Parquet, {rows:,} x 384, {route}, {compression}"):
            write_input(source, 4)
            bench.compare(
                work,
                Side("ours", partial(in_quantwire, client, source, ours, compression)),
                Side(
                    "pyarrow, numpy",
                    partial(in_pyarrow_and_numpy, source, theirs, compression),
                    target,
                ),
                output="file",
                size=rows * WIDTH * 4,
                rounds=5,
            )
            assert pq.read_table(ours) == pq.read_table(theirs)
    for route in ("embedded", "from a stream", "sidecar"):
        if not bench.wants(work := f"Parquet, ten times the rows, {route}"):
            continue
        figures = []
        for copies in (2, 20):
            data = copies if route == "from a stream" else write_input(source, copies)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                figures.append(fresh.submit(whole_job, data, ours, route).result())
        (seconds, memory), (more_seconds, more_memory) = figures
        bench.record(f"{work}: peak memory", more_memory / MIB, "MiB")
        bench.record(f"{work}: growth of memory", more_memory / memory, "x", at_most=1.2)
        bench.record(f"{work}: growth of time", more_seconds / seconds, "x", at_most=12)


def run(bench):
    server = Server()
    try:
        with qw.Client(server.unix_address) as client, tempfile.TemporaryDirectory() as folder:
            to_8_bits(bench, client)
            parquet(bench, client, Path(folder))
    finally:
        server.stop()
