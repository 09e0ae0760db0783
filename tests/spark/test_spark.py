"""Real PySpark in local mode, against real servers."""

import os
import re
import signal
import sys
import urllib.request

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JJavaError
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.sql import Observation, SparkSession, functions, types

import quantwire as qw
from conftest import BIN_DIR, ROOT
from quantwire import arrow, spark

# Spark 3.5 wraps the failure of a write in the second.
TASK_FAILURES = (PythonException, Py4JJavaError)
ROWS, WIDTH, FILES = 6000, 64, 6
NULL = [0, 1, 2500, 5999]
X = np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32)
X[17, 3] = X[4000, 5] = np.nan
VECTORS = np.delete(X, NULL, 0)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.files.minPartitionNum": str(FILES),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PATH", str(BIN_DIR), prepend=os.pathsep)
        with SparkSession.builder.config(map=settings).getOrCreate() as started:
            yield started


@pytest.fixture(scope="module")
def frame(session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("input")
    vectors = pa.array([None if i in NULL else row for i, row in enumerate(X)])
    table = pa.table({"id": range(ROWS), "v": vectors, "a.b": [f"row {i}" for i in range(ROWS)]})
    for number, batch in enumerate(table.to_batches(ROWS // FILES)):
        pq.write_table(pa.table(batch), folder / f"{number}.parquet")
    return session.read.parquet(str(folder)).withMetadata("id", {"comment": "kept"})


@pytest.fixture(scope="module")
def client(server):
    with qw.Client(server.unix_address) as connected:
        yield connected


def written(frame, path):
    frame.write.parquet(str(path))
    return pq.read_table(path).sort_by("id")


def matrix(table):
    assert np.flatnonzero(table["v"].is_null()).tolist() == NULL
    return np.stack(table["v"].drop_null().to_numpy())


def test_killing_one_of_two_servers_midway_changes_no_byte(frame, client, start_server, tmp_path):
    victim, survivor = start_server(), start_server()
    both = qw.Client(f"{victim.address},{survivor.address}")
    statistics = spark.observe(both, frame, "v", axis=1)
    assert statistics == client.observe(VECTORS, axis=1)
    encoding = both.calibrate(statistics, "int8", method="percentile", percentile=99)
    both.close()
    pid, served = victim.process.pid, tmp_path / "served"
    metrics = f"http://{victim.http}/metrics"

    def kill_the_victim(batches):
        for batch in batches:
            if TaskContext.get().partitionId() == FILES // 2 and not served.exists():
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                served.write_bytes(opener.open(metrics).read())
                os.kill(pid, signal.SIGKILL)
            yield batch

    totals, plain = Observation(), frame.drop("a.b")
    plain = plain.mapInArrow(kill_the_victim, plain.schema)
    table = written(spark.quantize(both, plain, "v", encoding, observation=totals), tmp_path / "q")

    assert victim.process.wait(10) == -signal.SIGKILL
    [count] = re.findall(r'^quantwire_elements_total.*"quantize".* (\S+)', served.read_text(), re.M)
    assert 2 * WIDTH < float(count) < VECTORS.size / 2, "the victim must have done part of the job"
    q = client.quantize(VECTORS, encoding)
    assert matrix(table).tobytes() == q.data.tobytes()
    assert qw.Report(**totals.get) == q.report
    assert q.report.nan_count == 2
    assert min(q.report.clipped_low, q.report.clipped_high) > 0


@pytest.mark.parametrize(
    ("dtype", "fields", "kind"),
    [
        ("int8", {}, "array<tinyint>"),
        ("uint8", {"axis": 1, "profile": "faiss"}, "binary"),
        ("bit", {}, "binary"),
        ("int8", {"axis": 0}, "struct<codes:array<tinyint>,scale:float>"),
        ("int4", {"axis": 1, "block_size": 32}, "struct<codes:binary,scale:array<float>>"),
    ],
)
def test_what_spark_writes_pyarrow_and_spark_dequantize(
    session, frame, client, tmp_path, dtype, fields, kind
):
    result = spark.quantize(client, frame, "v", dtype, **fields)
    assert result.dtypes == [("id", "bigint"), ("v", kind), ("a.b", "string")]
    assert result.schema["id"].metadata == {"comment": "kept"}
    table = written(result, tmp_path / "q")
    assert table["a.b"].to_pylist() == [f"row {i}" for i in range(ROWS)]

    q = client.quantize(VECTORS, dtype, **fields)
    expected = client.dequantize(q).tobytes()
    if "struct" not in kind:
        assert arrow.encoding_of(table.schema, "v") == q.encoding
    assert matrix(arrow.dequantize(client, table, "v")).tobytes() == expected

    values = spark.dequantize(client, session.read.parquet(str(tmp_path / "q")), "v")
    assert values.schema["v"].metadata == {}
    assert matrix(written(values, tmp_path / "x")).tobytes() == expected

    arrow.dequantize_parquet(client, tmp_path / "q", tmp_path / "y", "v")
    values = session.read.parquet(str(tmp_path / "y"))
    assert matrix(written(values, tmp_path / "z")).tobytes() == expected


@pytest.mark.parametrize("own", ["server", "engine"])
def test_each_task_can_do_its_own_work_and_totals_survive_coalescing(frame, client, tmp_path, own):
    connect = qw.Client.local if own == "server" else qw.Client.embedded(1)
    totals = Observation()
    result = spark.quantize(connect, frame, "v", "int8", scale=0.02, observation=totals)
    q = client.quantize(VECTORS, "int8", scale=0.02)
    assert matrix(written(result.coalesce(1), tmp_path / "q")).tobytes() == q.data.tobytes()
    assert qw.Report(**totals.get) == q.report


def test_an_empty_frame_stays_empty_and_cannot_be_calibrated(frame, client):
    totals, empty = Observation(), frame.where(functions.col("id") < 0)
    assert spark.quantize(client, empty, "v", "int8", scale=1, observation=totals).collect() == []
    assert totals.get["count"] == 0
    with pytest.raises(qw.Error, match="no finite value"):
        spark.observe(client, empty, "v")


def test_bad_input_is_named_and_leaves_no_output(session, frame, client, tmp_path):
    for column, fields, message in [
        ("V", {}, "no column 'V'; the columns are 'id', 'v', 'a.b'"),
        ("a.b", {}, "column 'a.b': its type is string"),
        ("v", {"scale": [1, 2], "axis": 1}, r"shape \[64\]: target.scale has 2"),
    ]:
        with pytest.raises(qw.Error, match=message):
            spark.quantize(client, frame, column, "int8", **fields)

    rows = [([1.0, 2.0],), (None,), ([3.0],)]
    ragged = session.createDataFrame(rows, "`v.1` array<double>").coalesce(1)
    with pytest.raises(TASK_FAILURES, match=r"column 'v.1', partition 0: row 2 has length 1"):
        spark.quantize(client, ragged, "v.1", "int8", scale=1).write.parquet(str(tmp_path / "q"))
    assert not [*tmp_path.rglob("*.parquet"), *tmp_path.rglob("_SUCCESS")]


@pytest.mark.parametrize(
    ("dtype", "fields"),
    [("int8", {"scale": 0.02}), ("int4", {"axis": 1, "block_size": 64}), ("bit", {"size": 20})],
    ids=str,
)
def test_a_stream_is_quantized_and_dequantized(session, frame, client, tmp_path, dtype, fields):
    frame.drop("a.b").write.parquet(str(tmp_path / "x"))
    stream = session.readStream.schema(frame.drop("a.b").schema).option("maxFilesPerTrigger", 4)
    stream = stream.parquet(str(tmp_path / "x"))
    codes = spark.quantize(client, stream, "v", dtype, observation="totals", **fields)
    both = spark.dequantize(client, codes, "v", output_column="back")
    writer = both.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    query = writer.trigger(availableNow=True).start(str(tmp_path / "q"), "parquet")
    assert query.awaitTermination(240)

    options = dict(fields)
    q = client.quantize(VECTORS[:, : options.pop("size", None)], dtype, **options)
    expected = client.dequantize(q).tobytes()
    table = pq.read_table(tmp_path / "q").sort_by("id")
    assert matrix(pa.table({"v": table["back"]})).tobytes() == expected
    assert matrix(arrow.dequantize(client, table, "v")).tobytes() == expected
    counts = [progress["observedMetrics"]["totals"]["count"] for progress in query.recentProgress]
    assert len(counts) > 1
    assert sum(counts) == q.report.count

    with pytest.raises(qw.Error, match="give an encoding"):
        spark.quantize(client, stream, "v", "int8")
    with pytest.raises(qw.Error, match="foreachBatch"):
        spark.observe(client, stream, "v")


@pytest.mark.parametrize("fields", [{"scale": 1}, {"axis": 0}], ids=str)
@pytest.mark.parametrize(("rows", "elements"), [(False, False), (True, False), (False, True)])
def test_nullability_is_kept_there_and_back(session, client, fields, rows, elements):
    vectors = types.ArrayType(types.FloatType(), elements)
    schema = types.StructType().add("id", "long", False).add("v", vectors, rows)
    schema = schema.add("tags", types.ArrayType(types.StringType(), False)).add("text", "string")
    frame = session.createDataFrame([(1, [127.0, -3.0], ["a"], None)], schema).coalesce(1)
    codes = spark.quantize(client, frame, "v", "int8", observation=Observation(), **fields)
    assert [field.nullable for field in codes.schema] == [False, rows, True, True]
    lists = codes.select("v.codes" if "axis" in fields else "v").schema[0]
    assert lists.dataType == types.ArrayType(types.ByteType(), elements)
    values = spark.dequantize(client, codes, "v")
    assert values.schema == schema
    assert values.collect() == frame.collect()


def test_a_slice_goes_to_a_new_column(frame, client, tmp_path):
    cut, kept = {"begin": 8, "size": 16, "unit_length": True}, VECTORS[:, 8:24]
    assert spark.observe(client, frame, "v", **cut) == client.observe(kept, unit_length=True)
    result = spark.quantize(client, frame, "v", "int8", output_column="q.1", **cut)
    assert result.columns == [*frame.columns, "q.1"]
    numbered = frame.withMetadata("v", {"parquet.field.id": 2})
    both = spark.quantize(client, numbered, "v", "bit", output_column="q").schema
    assert [both[name].metadata.get("parquet.field.id") for name in "vq"] == [2, None]
    table = written(result, tmp_path / "q")
    assert matrix(table).tobytes() == VECTORS.tobytes()
    q = client.quantize(kept, "int8", unit_length=True)
    assert np.array_equal(matrix(pa.table({"v": table["q.1"]})), q.data)


def test_what_arrow_wrote_takes_its_encoding_as_an_argument(session, client, tmp_path):
    arrow.quantize_parquet(client, pa.table({"v": list(X[:9])}), tmp_path / "q", "v", "int4")
    codes, q = session.read.parquet(str(tmp_path / "q")), client.quantize(X[:9], "int4")
    with pytest.raises(qw.Error, match="encoding="):
        spark.dequantize(client, codes, "v")
    values = spark.dequantize(client, codes, "v", encoding=q.encoding).collect()
    assert [row.v for row in values] == client.dequantize(q).tolist()


def test_the_example_of_the_page_runs(session, frame, server, tmp_path, capsys):
    page = (ROOT / "docs" / "pipelines.md").read_text().partition("\n## Spark")[2]
    [code] = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    frame.withColumnRenamed("v", "embedding").write.parquet(str(tmp_path / "vectors"))
    code = code.replace("127.0.0.1:50051", server.address).replace("/data", str(tmp_path))
    exec(code, {"spark": session})
    assert f"'count': {VECTORS.size}" in capsys.readouterr().out
    assert arrow.encoding_of(pq.read_table(tmp_path / "codes").schema, "embedding").dtype == "int8"
