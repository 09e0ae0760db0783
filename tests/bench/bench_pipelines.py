"""Embeddings and Parquet files through the Python client, beside the same jobs in process."""

import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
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


def write_input(path, copies):
    vectors = pa.FixedSizeListArray.from_arrays(embeddings(PARQUET_ROWS).ravel(), WIDTH)
    table = pa.table({"id": np.arange(PARQUET_ROWS), "embedding": vectors})
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)


def in_pyarrow_and_numpy(source, destination):
    with pq.ParquetFile(source) as file:
        schema = file.schema_arrow.set(1, pa.field("embedding", pa.list_(pa.int8(), WIDTH)))
        with pq.ParquetWriter(destination, schema) as writer:
            for batch in file.iter_batches(8192):
                x = batch["embedding"].flatten().to_numpy()
                codes = np.clip(np.rint(x / SCALE), -128, 127).astype(np.int8)
                vectors = pa.FixedSizeListArray.from_arrays(codes, WIDTH)
                writer.write_batch(pa.record_batch([batch["id"], vectors], schema))


def in_quantwire(client, source, destination):
    destination.unlink(missing_ok=True)
    arrow.quantize_parquet(client, source, destination, "embedding", "int8", scale=SCALE)


def peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def whole_job(source, destination):
    """The seconds of one job, and the peak memory of its process and of a new server together."""
    server = Server()
    try:
        with qw.Client(server.unix_address) as client:
            start = time.perf_counter()
            in_quantwire(client, source, destination)
            seconds = time.perf_counter() - start
        return seconds, peak_memory(os.getpid()) + peak_memory(server.process.pid)
    finally:
        server.stop()


def parquet(bench, client, folder):
    source, ours, theirs = (folder / f"{name}.parquet" for name in ("in", "ours", "theirs"))
    if bench.wants(work := f"Parquet to Parquet, {2 * PARQUET_ROWS:,} x 384"):
        write_input(source, 2)
        bench.compare(
            work,
            Side("ours", lambda: in_quantwire(client, source, ours)),
            Side("pyarrow, numpy", lambda: in_pyarrow_and_numpy(source, theirs), 1.0),
            output="file",
            size=2 * PARQUET_ROWS * WIDTH * 4,
            rounds=5,
        )
        assert pq.read_table(ours) == pq.read_table(theirs)
    if bench.wants(work := "Parquet to Parquet, ten times the rows"):
        figures = []
        for copies in (2, 20):
            write_input(source, copies)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                figures.append(fresh.submit(whole_job, source, ours).result())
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
