"""Polars, pandas, DuckDB, FAISS and SciPy, and the examples of docs/lakes.md."""

import re
from pathlib import Path

import duckdb
import faiss
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import quantwire as qw
from quantwire import arrow

X = np.random.default_rng(0).standard_normal((200, 64), np.float32)
TABLE = pa.table({"id": range(201), "v": [None, *X], "text": ["é"] * 201})
READERS = {"polars": pl.read_parquet, "pandas": pd.read_parquet, "duckdb": duckdb.read_parquet}


def matrix(data, column="v"):
    return np.stack(pa.table(data)[column].drop_null().to_numpy())


@pytest.mark.parametrize("tool", READERS)
def test_each_tool_is_a_source_and_takes_the_result(c, tool):
    pq.write_table(TABLE, "x.parquet")
    q, data = c.quantize(X, "int8"), READERS[tool]("x.parquet")
    assert arrow.observe(c, data, "v") == c.observe(X)
    if tool == "duckdb":
        with pytest.raises(ValueError, match="give an encoding"):
            arrow.quantize(c, data, "v", "int8")
    dtype = q.encoding if tool == "duckdb" else "int8"
    assert arrow.quantize_parquet(c, data, "q.parquet", "v", dtype) == q.report
    assert np.array_equal(matrix(READERS[tool]("q.parquet")), q.data)

    take = {
        "polars": pl.DataFrame,
        "pandas": pa.Table.to_pandas,
        "duckdb": duckdb.connect().from_arrow,
    }
    result = pa.table(take[tool](arrow.quantize(c, data, "v", dtype)))
    assert np.array_equal(matrix(result), q.data)
    assert result.drop_columns("v").to_pydict() == TABLE.drop_columns("v").to_pydict()
    assert result["v"].null_count == 1


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 64)], ids=str)
@pytest.mark.parametrize("fields", [{}, {"axis": 0}], ids=str)
def test_pandas_reads_the_codes_of_a_column_that_arrow_backed(c, kind, fields):
    frame = pd.DataFrame({"v": pd.Series(list(X), dtype=pd.ArrowDtype(kind))}, index=range(200))
    frame.index = pd.Index([f"row {i}" for i in range(200)], name="key")
    arrow.quantize_parquet(c, frame, "q.parquet", "v", "int8", **fields)
    back = pd.read_parquet("q.parquet")
    assert back.index.equals(frame.index)
    codes = np.stack([row["codes"] if fields else row for row in back["v"]])
    assert codes.tobytes() == c.quantize(X, "int8", **fields).data.tobytes()


@pytest.mark.parametrize("tool", READERS)
@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 64)], ids=str)
@pytest.mark.parametrize(
    ("dtype", "fields"),
    [
        ("int8", {}),
        ("uint8", {"axis": 0}),
        ("float16", {}),
        ("int4", {"axis": 1, "block_size": 32}),
        ("bit", {}),
    ],
    ids=str,
)
def test_codes_that_passed_through_a_tool_dequantize_with_their_encoding(
    c, tool, kind, dtype, fields
):
    table = TABLE.set_column(1, "v", TABLE["v"].cast(kind))
    arrow.quantize_parquet(c, table, "q.parquet", "v", dtype, **fields)
    data = READERS[tool]("q.parquet")
    with pytest.raises(ValueError, match="encoding="):
        arrow.dequantize(c, data, "v")
    [(text,)] = duckdb.sql(
        "SELECT decode(value) FROM parquet_kv_metadata('q.parquet') "
        "WHERE decode(key) LIKE 'quantwire%'"
    ).fetchall()
    expected = c.dequantize(c.quantize(X, dtype, **fields))
    encoding = qw.Encoding.from_json(text)
    assert np.array_equal(matrix(arrow.dequantize(c, data, "v", encoding=encoding)), expected)

    write = data.write_parquet if tool == "polars" else data.to_parquet
    write("again.parquet")
    arrow.dequantize_parquet(c, "again.parquet", "y.parquet", "v", encoding=encoding)
    assert np.array_equal(matrix(pq.read_table("y.parquet")), expected)


@pytest.mark.parametrize("lazy", [False, True])
def test_the_categories_of_polars_are_written(c, lazy):
    names = pl.Series(["a", "a name too long to lie in its view", None, "b"] * 50)
    kinds = {"kind": pl.Categorical, "level": pl.Enum(names.drop_nulls().unique())}
    frame = pl.DataFrame({"v": X, "text": names} | {k: names.cast(v) for k, v in kinds.items()})
    frame = frame.with_columns(both=pl.struct("kind", "text"), tags=pl.concat_list("kind"))
    data = frame.lazy().collect_batches(chunk_size=70) if lazy else frame
    arrow.quantize_parquet(c, data, "q.parquet", "v", "int8", axis=0)
    assert pl.read_parquet("q.parquet").drop("v").to_dicts() == frame.drop("v").to_dicts()
    assert pl.read_parquet_schema("q.parquet") | {"v": frame.schema["v"]} == dict(frame.schema)


def test_a_relation_comes_in_small_batches(c):
    relation = duckdb.sql("SELECT [i, 1]::FLOAT[] AS v FROM range(50000) AS t(i)")
    sizes = [len(batch) for batch in arrow.quantize(c, relation, "v", "bit")]
    assert (sum(sizes), max(sizes)) == (50_000, 8192)


def test_a_relations_codes_go_back_in_through_another_connection(c):
    with duckdb.connect() as connection, connection.cursor() as other:
        relation = connection.sql("SELECT [i, 1]::FLOAT[] AS v FROM range(50000) AS t(i)")
        other.from_arrow(arrow.quantize(c, relation, "v", "bit")).create("codes")
        assert connection.sql("SELECT count(*) FROM codes").fetchall() == [(50_000,)]


def test_the_examples_of_the_page_run(c, store):
    page = (Path(__file__).parents[2] / "docs" / "lakes.md").read_text()
    assert page.count("127.0.0.1:9000") == 1
    page = page.replace("127.0.0.1:9000", store.address).replace('"lake/', f'"{store.bucket}/')
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(code, names)
    names["c"].close()
    x = names["vectors"]
    assert store.keys("") == ["codes/_SUCCESS", "codes/vectors.parquet", "encoding.json"]

    values = c.dequantize(c.quantize(x, "int8"))
    assert matrix(names["values"], "embedding").tobytes() == values[:10].tobytes()
    assert matrix(names["in_sql"], "embedding").tobytes() == values.tobytes()
    pl.read_parquet("codes/monday.parquet").write_parquet("codes/tuesday.parquet")
    query = re.search(r'in_sql = duckdb.sql\("""(.*?)"""', page, re.S)[1]
    assert sum(row[0] is None for _, row in duckdb.sql(query).fetchall()) == len(x)
    job = (c, "vectors.parquet")
    arrow.quantize_parquet(*job, "shifted/a.parquet", "embedding", "uint8")
    shifted = matrix(duckdb.sql(query.replace("codes/", "shifted/")), "embedding")
    assert shifted.tobytes() == c.dequantize(c.quantize(x, "uint8")).tobytes()
    arrow.quantize_parquet(*job, "columns/a.parquet", "embedding", "int8", axis=1)
    assert {row[0] for _, row in duckdb.sql(query.replace("codes/", "columns/")).fetchall()} == {
        None
    }
    by_row = c.dequantize(c.quantize(x, "int8", axis=0))
    assert matrix(names["by_row"], "embedding").tobytes() == by_row.tobytes()

    own = faiss.IndexScalarQuantizer(384, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT)
    own.train(x)
    own.add(x)
    assert np.array_equal(faiss.serialize_index(names["index"]), faiss.serialize_index(own))
    assert names["nearest"][:, 0].tolist() == list(range(5))


def largest_shared_bin(a, b):
    shares = (
        np.bincount((x + 0).view(np.uint32) >> 16, minlength=1 << 16) / x.size for x in (a, b)
    )
    return np.minimum(*shares).max()


@pytest.mark.parametrize(
    ("change", "mean", "within"),
    [
        (lambda x: x, 0, 0.002),
        (lambda x: x / 4, 0, 0.002),
        (lambda x: x * 1.02, 0, 0.002),
        (lambda x: x - 0.3, 0, 0.002),
        (lambda x: -np.abs(x), 0, 0.002),
        (lambda x: x * 0, 0, 0),
        (lambda x: x + 0.1, 30, 0.002 + 30 / 300),
    ],
)
def test_the_distance_is_just_below_scipys(c, change, mean, within):
    a, b = np.random.default_rng(1).standard_normal((2, 50_000, 3), np.float32) + np.float32(mean)
    b = change(b[:30_000])
    found = c.observe(a, axis=1).distance(c.observe(b, axis=1))
    short = stats.ks_2samp(a, b, method="asymp").statistic - found
    bounds = [min(largest_shared_bin(*pair), within) for pair in zip(a.T, b.T, strict=True)]
    assert (short >= -1e-7).all()
    assert (short <= np.add(bounds, 1e-7)).all()

    a, b = (x.astype(ml_dtypes.bfloat16).astype(np.float64).ravel() for x in (a, b))
    exact = stats.ks_2samp(a, b, method="asymp").statistic
    assert c.observe(a).distance(c.observe(b)) == pytest.approx(exact, abs=1e-12)
