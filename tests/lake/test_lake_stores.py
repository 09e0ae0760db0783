"""Parquet in S3, as moto serves it, by URL, by pyarrow's file system and by fsspec's."""

import io
import os
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs

from quantwire import arrow
from quantwire._columns import places, sources

X = np.random.default_rng(0).standard_normal((300, 32), np.float32)
X *= np.linspace(1, 5, 300, dtype=np.float32)[:, None]
NAMES = [f"day={day}/my part.parquet" for day in range(3)]


def put(store, key, x):
    data = io.BytesIO()
    pq.write_table(pa.table({"v": pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])}), data)
    store.boto().put_object(Bucket=store.bucket, Key=key, Body=data.getvalue())


def read(store, key):
    table = pq.read_table(f"{store.bucket}/{key}", filesystem=store.filesystem())
    return np.stack(table["v"].to_numpy())


@pytest.fixture(params=["url", "pyarrow", "pyarrow and url", "fsspec"])
def at(request, store):
    """`at(*keys)` gives their paths, and `at.options` what a call needs to find them."""

    def paths(*keys):
        prefix = "" if request.param == "pyarrow" else "s3://"
        plain = [f"{prefix}{store.bucket}/{key}" for key in keys]
        return list(map(store.url, keys)) if request.param == "url" else plain

    system = store.filesystem() if "pyarrow" in request.param else None
    if request.param == "fsspec":
        system = s3fs.S3FileSystem(endpoint_url=store.endpoint)
    paths.options = {"filesystem": system}
    for name, x in zip(NAMES, np.split(X, 3), strict=True):
        put(store, f"in/{name}", x)
    return paths


def test_a_folder_converts_in_a_store_and_is_marked_last(c, store, at):
    for marker in ("in/", "in/_SUCCESS", "in/day=1_$folder$"):
        store.boto().put_object(Bucket=store.bucket, Key=marker)
    q = c.quantize(X, "int8")
    assert arrow.observe(c, *at("in/"), "v", **at.options) == c.observe(X)
    assert arrow.quantize_parquet(c, *at("in", "out"), "v", "int8", **at.options) == q.report
    written = [path for method, path, _ in store.requests if method in ("PUT", "POST")]
    assert written[-1].endswith("/out/_SUCCESS")
    assert store.keys("out/") == ["_SUCCESS", *NAMES]
    assert np.array_equal(read(store, "out"), q.data)

    arrow.dequantize_parquet(c, *at(f"out/{NAMES[0]}", "one/y.parquet"), "v", **at.options)
    assert store.keys("one/") == ["y.parquet"]
    assert np.array_equal(read(store, "one/y.parquet"), c.dequantize(q)[:100])
    for taken in ("out", "one/y.parquet"):
        with pytest.raises(ValueError, match=f"s3://{store.bucket}/{taken} exists already"):
            arrow.quantize_parquet(c, *at("in", taken), "v", "int8", **at.options)
    with pytest.raises(FileNotFoundError, match="missing"):
        arrow.observe(c, *at("missing"), "v", **at.options)
    with pytest.warns(RuntimeWarning, match="another encoding"):
        arrow.quantize_parquet(
            c, *at(f"in/{NAMES[0]}", "out/day=3/a.parquet"), "v", "int8", **at.options
        )
    assert os.listdir() == []


def test_a_job_goes_from_a_disk_to_a_store_and_back(c, store):
    pq.write_table(pa.table({"v": list(X)}), "x.parquet")
    arrow.quantize_parquet(c, "x.parquet", store.url("q.parquet"), "v", "int8")
    pair = (store.filesystem(), None)
    arrow.dequantize_parquet(c, f"{store.bucket}/q.parquet", "y.parquet", "v", filesystem=pair)
    values = np.stack(pq.read_table("y.parquet")["v"].to_numpy())
    assert np.array_equal(values, c.dequantize(c.quantize(X, "int8")))


def test_a_list_of_urls_shares_its_connections(c, store, at):
    urls = at(*(f"in/{name}" for name in NAMES))
    assert arrow.observe(c, urls, "v", **at.options) == c.observe(X)
    files = sources.open_source(urls, at.options["filesystem"], "data").parts
    assert len({id(file.place.system) for file in files}) == 1


def test_a_listing_of_several_pages_is_read_to_its_end(c, store, at):
    boto = store.boto()
    for number in range(1001):
        boto.put_object(Bucket=store.bucket, Key=f"in/_{number}")
    assert arrow.observe(c, *at("in"), "v", **at.options) == c.observe(X)
    assert any("continuation-token" in query for _, _, query in store.requests)


@pytest.mark.parametrize("step", ["upload", "move"])
def test_a_failed_upload_leaves_whole_files_and_no_marker_and_resumes(c, store, at, step):
    def fault(request):
        moving = "x-amz-copy-source" in request.headers
        if request.method == "PUT" and "/out/day=1/" in request.path and moving == (step == "move"):
            return "AccessDenied"

    store.fault = fault
    with pytest.raises(OSError, match="on purpose"):
        arrow.quantize_parquet(c, *at("in", "out"), "v", "int8", **at.options)
    q = c.quantize(X, "int8")
    assert store.keys("out/") == NAMES[:1]
    assert np.array_equal(read(store, "out"), q.data[:100])

    store.fault = None
    store.requests.clear()
    report = arrow.quantize_parquet(c, *at("in", "out"), "v", "int8", resume=True, **at.options)
    assert not [path for method, path, _ in store.requests if method == "PUT" and "day=0" in path]
    assert report == q.report
    assert store.keys("out/") == ["_SUCCESS", *NAMES]
    assert np.array_equal(read(store, "out"), q.data)


def test_a_source_that_fails_after_megabytes_went_up_leaves_no_file(c, store, at):
    noise = np.random.default_rng(0).standard_normal(8 << 20, np.float32)
    batch = pa.record_batch({"v": pa.FixedSizeListArray.from_arrays(noise, 256)})

    def batches():
        yield from (batch, batch)
        raise KeyboardInterrupt

    stream = pa.RecordBatchReader.from_batches(batch.schema, batches())
    with pytest.raises(KeyboardInterrupt):
        arrow.quantize_parquet(c, stream, *at("out/q.parquet"), "v", "float32", **at.options)
    assert any("partNumber" in query for _, _, query in store.requests)
    assert not [
        path
        for method, path, _ in store.requests
        if method != "HEAD" and "q.parquet" in path and method != "GET"
    ]
    assert store.keys("out/") == []


def test_a_read_that_the_store_refuses_is_no_bad_argument(c, store, at):
    store.fault = lambda request: (
        request.method == "GET" and "Range" in request.headers and "AccessDenied"
    )
    with pytest.raises(OSError, match=r"day=0.*(ACCESS_DENIED|on purpose)"):
        arrow.observe(c, *at("in"), "v", **at.options)


def test_a_missing_bucket_is_not_made(c, store):
    for system in (store.filesystem(), s3fs.S3FileSystem(endpoint_url=store.endpoint)):
        with pytest.raises(OSError, match=r"(?i)bucket"):
            arrow.quantize_parquet(
                c, pa.table({"v": list(X)}), "typo/a/q.parquet", "v", "int8", filesystem=system
            )
    assert "typo" not in [bucket["Name"] for bucket in store.boto().list_buckets()["Buckets"]]


def test_a_file_too_large_to_move_is_refused_with_a_remedy_that_works(c, store, monkeypatch):
    monkeypatch.setattr(places, "_LARGEST_MOVE_IN_S3", 1000)
    job = (c, pa.table({"v": list(X)}), f"{store.bucket}/q.parquet", "v", "int8")
    with pytest.raises(ValueError, match="s3fs"):
        arrow.quantize_parquet(*job, filesystem=store.filesystem())
    assert store.keys("") == []
    arrow.quantize_parquet(*job, filesystem=s3fs.S3FileSystem(endpoint_url=store.endpoint))
    assert store.keys("") == ["q.parquet"]


def test_a_job_killed_before_a_move_resumes_with_its_encoding(c, store):
    for name, x in zip(NAMES, np.split(X, 3), strict=True):
        put(store, f"in/{name}", x)
    reached, killed = threading.Event(), threading.Event()

    def fault(request):
        if "x-amz-copy-source" in request.headers and "day=1" in request.path:
            reached.set()
            killed.wait(120)
            return "AccessDenied"

    store.fault = fault
    code = (
        "import sys, quantwire as qw, quantwire.arrow as qa;"
        "qa.quantize_parquet(qw.Client.embedded(), *sys.argv[1:], 'v', 'int8')"
    )
    with subprocess.Popen([sys.executable, "-c", code, store.url("in"), store.url("out")]) as job:
        assert reached.wait(120)
        job.kill()
    killed.set()
    store.fault = None
    first, hidden = store.keys("out/")
    assert (first, hidden[:17]) == (NAMES[0], "day=1/.quantwire-")
    assert len(read(store, "out")) == 100

    # Calibrating again would now give another scale.
    put(store, "in/day=3/late.parquet", X[:5] * 100)
    arrow.quantize_parquet(c, store.url("in"), store.url("out"), "v", "int8", resume=True)
    assert store.keys("out/") == ["_SUCCESS", *NAMES, "day=3/late.parquet"]
    encoding = c.quantize(X, "int8").encoding
    assert np.array_equal(
        read(store, "out"), c.quantize(np.vstack([X, X[:5] * 100]), encoding).data
    )
