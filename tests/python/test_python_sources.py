"""Streams, datasets and lists of files, and the options that every kind of data has."""

import os
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from oracle import assert_same, gaussian

import quantwire as qw
from quantwire import arrow
from quantwire._columns import parquet, parts

X = gaussian((300, 64)) * np.linspace(1, 5, 300, dtype=np.float32)[:, None]
TABLE = pa.table({"id": range(300), "v": list(X)})


@pytest.fixture
def c(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with qw.Client.embedded() as embedded:
        yield embedded


def matrix(data, column="v"):
    return np.stack(pa.table(data)[column].to_numpy())


def reader(table, rows=70):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))


class OnlyAStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return reader(TABLE).__arrow_c_stream__(requested_schema)


def files():
    paths = ["in/day=1/a.parquet", "in/day=2/a.parquet"]
    for path, part in zip(paths, (TABLE[:100], TABLE[100:]), strict=True):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        pq.write_table(part, path)
    return paths


STREAMS = {
    "reader": lambda: reader(TABLE),
    "protocol": OnlyAStream,
    "scanner": lambda: ds.Scanner.from_batches(reader(TABLE)),
}
REPEATABLE = {
    "list": files,
    "folder": lambda: files() and "in",
    "dataset": lambda: ds.dataset(files()),
    "filtered": lambda: ds.dataset(
        pa.concat_tables([TABLE, pa.table({"id": [-1], "v": [X[0] * 99]})])
    ).filter(ds.field("id") >= 0),
}


@pytest.mark.parametrize("kind", STREAMS | REPEATABLE)
def test_any_source_gives_the_codes_of_one_call(c, kind):
    data, q = (STREAMS | REPEATABLE)[kind], c.quantize(X, "int8")
    dtype = q.encoding if kind in STREAMS else "int8"
    assert arrow.observe(c, data(), "v") == c.observe(X)
    assert_same(matrix(arrow.quantize(c, data(), "v", dtype)), q.data)
    assert c.last_report == q.report
    assert_same(
        matrix(arrow.dequantize(c, arrow.quantize(c, data(), "v", dtype), "v")), c.dequantize(q)
    )
    assert arrow.quantize_parquet(c, data(), "out/q", "v", dtype) == q.report
    assert_same(matrix(pq.read_table("out/q")), q.data)


def test_a_stream_is_read_no_further_than_its_result(c):
    taken = []

    def endless():
        yield pa.record_batch([[0], [None]], TABLE.schema)
        while True:
            taken.append(1)
            yield TABLE.to_batches()[0]

    result = arrow.quantize(
        c, pa.RecordBatchReader.from_batches(TABLE.schema, endless()), "v", "int4", axis=0
    )
    assert result.schema.field("v").type.field("codes").type == pa.binary(32)
    assert [len(result.read_next_batch()) for _ in range(4)] == [1, 300, 300, 300]
    assert len(taken) == 3


def test_a_refused_stream_has_lost_no_row(c):
    stream = reader(TABLE)
    for options, message in [
        ({"dtype": "int8"}, "give an encoding"),
        ({"dtype": "int7"}, "int7"),
        ({"dtype": "bit", "output_column": "id"}, "exists already"),
    ]:
        with pytest.raises(ValueError, match=message):
            arrow.quantize(c, stream, "v", **options)
        with pytest.raises(ValueError, match=message):
            arrow.quantize_parquet(c, stream, "q.parquet", "v", **options)
    with pytest.raises(ValueError, match="resume needs"):
        arrow.quantize_parquet(c, stream, "q.parquet", "v", "bit", resume=True)
    with pytest.raises(ValueError, match="axis 0 counts the rows"):
        arrow.observe(c, stream, "v", axis=0)
    assert stream.read_all() == TABLE
    assert os.listdir() == []


def test_a_fault_late_in_a_stream_names_its_row_and_leaves_no_file(c):
    table = pa.table({"v": [*X, X[0, 1:]]})
    with pytest.raises(qw.Error, match="column 'v': row 300 has length 63"):
        arrow.quantize(c, reader(table), "v", "bit").read_all()
    with pytest.raises(qw.Error, match="column 'v': row 300 has length 63"):
        arrow.quantize_parquet(c, reader(table), "q.parquet", "v", "bit")
    assert os.listdir() == []


def test_a_stream_of_nulls_is_not_held_without_end(c, monkeypatch):
    monkeypatch.setattr(parts, "_LOOK_AHEAD", 1000)
    table = pa.table({"v": pa.nulls(1000, TABLE["v"].type)})
    with pytest.raises(ValueError, match="fixed-size list"):
        arrow.quantize(c, reader(table), "v", "bit")


@pytest.mark.parametrize("rows", [1, 300])
def test_row_groups_have_one_size_whatever_the_batches(c, monkeypatch, rows):
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 4000)
    arrow.quantize_parquet(c, reader(TABLE, rows), "q.parquet", "v", "int8", scale=1)
    assert 15 <= pq.read_metadata("q.parquet").num_row_groups <= 25
    assert pq.read_table("q.parquet")["id"] == TABLE["id"]


def test_listed_files_keep_their_partitions(c):
    paths = files()
    arrow.quantize_parquet(c, paths[1:], "out", "v", "bit")
    assert os.listdir("out") == ["day=2"]
    assert (
        pa.table(arrow.quantize(c, paths, "v", "bit"))["day"].to_pylist() == [1] * 100 + [2] * 200
    )
    for wrong, message in (([], "empty list"), (paths * 2, "same path"), ([TABLE], r"data\[0\]")):
        with pytest.raises(ValueError, match=message):
            arrow.observe(c, wrong, "v")


@pytest.mark.parametrize("as_data", [str, ds.dataset, lambda path: ds.dataset(path).scanner()])
def test_each_file_of_a_folder_is_read_by_its_own_encoding(c, as_data):
    os.mkdir("codes")
    for day, part in enumerate((TABLE[:100], TABLE[100:])):
        pq.write_table(arrow.quantize(c, part, "v", "int8"), f"codes/{day}.parquet")
    expected = [c.dequantize(c.quantize(x, "int8")) for x in (X[:100], X[100:])]
    assert_same(matrix(arrow.dequantize(c, as_data("codes"), "v")), np.concatenate(expected))


def test_a_scanner_may_filter_and_rename_codes(c):
    os.mkdir("codes")
    for day, part in enumerate((TABLE[:100], TABLE[100:])):
        pq.write_table(arrow.quantize(c, part, "v", "int8"), f"codes/{day}.parquet")
    scanner = ds.dataset("codes").scanner({"w": ds.field("v")}, ds.field("id") >= 100)
    values = matrix(arrow.dequantize(c, scanner, "w"), "w")
    assert_same(values, c.dequantize(c.quantize(X[100:], "int8")))


@pytest.mark.parametrize("as_data", [str, ds.dataset])
def test_joining_files_warns_if_another_column_loses_its_encodings(c, as_data):
    os.mkdir("codes")
    for day, part in enumerate((TABLE[:100], TABLE[100:])):
        codes = arrow.quantize(c, part, "v", "int8", output_column="q")
        pq.write_table(codes, f"codes/{day}.parquet")
    with pytest.warns(RuntimeWarning, match="column 'q' under several encodings") as seen:
        arrow.quantize(c, as_data("codes"), "v", "bit").read_all()
    assert len(seen) == 1


def test_bits_become_floats_a_row_group_at_a_time(c, monkeypatch):
    arrow.quantize_parquet(c, TABLE.select(["v"]), "q.parquet", "v", "bit")
    monkeypatch.setattr(parquet, "_BATCH_BYTES", X.nbytes // 10)
    arrow.dequantize_parquet(c, "q.parquet", "y.parquet", "v")
    assert pq.read_metadata("y.parquet").num_row_groups == 10


def test_an_output_column_comes_last_and_keeps_the_input(c):
    q = c.quantize(X, "int8")
    both = arrow.quantize(c, TABLE.select(["v", "id"]), "v", "int8", output_column="codes")
    arrow.dequantize_parquet(c, both, "all.parquet", "codes", output_column="back")
    table = pq.read_table("all.parquet")
    assert table.column_names == ["v", "id", "codes", "back"]
    for name, expected in (("v", X), ("codes", q.data), ("back", c.dequantize(q))):
        assert_same(matrix(table, name), expected)
    assert arrow.encoding_of(table.schema, "codes") == q.encoding


def test_an_output_column_does_not_take_the_inputs_field_id(c):
    key = b"PARQUET:field_id"
    table = TABLE.cast(TABLE.schema.set(1, TABLE.field("v").with_metadata({key: "2"})))
    for name, ids in (("v", [None, b"2"]), ("q", [None, b"2", None])):
        arrow.quantize_parquet(c, table, f"{name}/a.parquet", "v", "int8", output_column=name)
        assert [(f.metadata or {}).get(key) for f in pq.read_schema(f"{name}/a.parquet")] == ids


@pytest.mark.parametrize("fields", [{"scale": 0.25}, {"axis": 0}], ids=str)
def test_the_error_of_all_batches_is_that_of_one_call(client, fields):
    # One batch converts exactly, and another has values that count in no error.
    x = X.copy()
    x[:70], x[80, :9], x[90, :30] = np.rint(x[:70]), np.nan, np.inf
    expected = client.quantize(x, "int8", measure_error=True, **fields).report.error
    table = pa.table({"v": list(x)})
    arrow.quantize(client, reader(table), "v", "int8", measure_error=True, **fields).read_all()
    assert vars(client.last_report.error) == pytest.approx(vars(expected), rel=1e-9)
    arrow.quantize(client, table[:0], "v", "int8", measure_error=True, **fields)
    assert client.last_report.error.mse == 0


@pytest.mark.parametrize("fields", [{}, {"axis": 1}, {"axis": 0}], ids=str)
@pytest.mark.parametrize(
    ("cut", "kept"),
    [
        ({"size": 16}, np.s_[:, :16]),
        ({"begin": 40}, np.s_[:, 40:]),
        ({"begin": [2], "size": [8]}, np.s_[:, 2:10]),
    ],
    ids=str,
)
def test_a_slice_is_of_each_vector(c, cut, kept, fields):
    q = c.quantize(X[kept], "int4", **fields)
    assert arrow.observe(c, TABLE, "v", **cut) == c.observe(X[kept])
    arrow.quantize_parquet(c, TABLE, "q.parquet", "v", "int4", **cut, **fields)
    assert_same(matrix(arrow.dequantize(c, "q.parquet", "v")), c.dequantize(q))
    whole = arrow.quantize(c, TABLE, "v", "int4", **fields)
    assert_same(
        matrix(arrow.dequantize(c, whole, "v", **cut)),
        matrix(arrow.dequantize(c, whole, "v"))[kept],
    )


@pytest.mark.parametrize("fields", [{}, {"axis": 0}], ids=str)
def test_unit_length_follows_the_slice_in_both_passes(client, fields):
    x, cut = X.copy(), {"size": 16, "unit_length": True}
    x[5, :16] = 0
    table, same = pa.table({"v": list(x)}), cut | {"size": (300, 16)}
    q = client.quantize(x, "int8", measure_error=True, **same, **fields)
    assert arrow.observe(client, reader(table), "v", **cut) == client.observe(x, **same)
    table = pa.table(reader(table))
    codes = arrow.quantize(client, table, "v", "int8", measure_error=True, **cut, **fields)
    assert vars(client.last_report.error) == pytest.approx(vars(q.report.error))
    values = matrix(arrow.dequantize(client, codes, "v"))
    assert_same(values, client.dequantize(q))
    np.testing.assert_allclose(np.linalg.norm(values, axis=1), np.arange(300) != 5, atol=0.01)


def test_a_slice_of_tensors_keeps_their_axes(c):
    x = X.reshape(300, 4, 16)
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(x)})
    result = arrow.quantize(c, table, "v", "int8", begin=(1, 0), size=(2, 8))
    assert_same(result["v"].chunk(0).to_numpy_ndarray(), c.quantize(x[:, 1:3, :8], "int8").data)


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"size": 65}, r"inside vectors of shape \[64\]"),
        ({"begin": 64}, "must hold a value"),
        ({"size": 0}, "must hold a value"),
        ({"size": -1}, "negative"),
        ({"size": (300, 16)}, "none for the rows"),
    ],
    ids=str,
)
def test_a_slice_that_does_not_fit_is_refused(c, cut, message):
    with pytest.raises(ValueError, match=message):
        arrow.quantize(c, TABLE, "v", "int8", **cut)


def stripped(table):
    return pa.table(table.columns, table.column_names)


@pytest.mark.parametrize(
    ("dtype", "fields", "enough"),
    [
        ("int8", {}, "whole"),
        ("uint8", {"axis": 1, "profile": "faiss"}, "whole"),
        ("float8_e4m3fn", {}, "whole"),
        ("int2", {}, "whole"),
        ("nvfp4", {}, "whole"),
        ("int4", {"axis": 1, "block_size": 24}, "asked"),
        ("uint8", {"axis": 0, "symmetric": True}, "asked"),
        ("int8", {"axis": 0}, "name"),
        ("uint4", {"axis": 0}, "name"),
        ("bfloat16", {}, "name"),
        ("nf4", {}, "name"),
        ("mxfp4", {}, "name"),
        ("q4_0", {}, "name"),
        ("bit", {}, "name"),
    ],
    ids=str,
)
def test_codes_without_metadata_take_an_encoding_and_refuse_a_part_of_one(c, dtype, fields, enough):
    codes, q = arrow.quantize(c, TABLE, "v", dtype, **fields), c.quantize(X, dtype, **fields)
    with pytest.raises(ValueError, match=r"no quantwire\.encoding metadata.* encoding="):
        arrow.dequantize(c, stripped(codes), "v")
    given = {"name": dtype, "asked": qw.Encoding(dtype, **fields), "whole": q.encoding}
    for kind, encoding in [*given.items(), ("whole", arrow.encoding_of(codes.schema, "v"))]:
        if list(given).index(kind) < list(given).index(enough):
            with pytest.raises(ValueError, match="that made the codes"):
                arrow.dequantize(c, stripped(codes), "v", encoding=encoding)
            continue
        for table in (stripped(codes), codes):
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                result = arrow.dequantize(c, table[7:], "v", encoding=encoding)
            assert_same(matrix(result), c.dequantize(q)[7:])


def test_int32_is_read_from_its_binary(c):
    values = arrow.dequantize(c, arrow.quantize(c, TABLE, "v", "int32", scale=0.001)[7:], "v")
    assert_same(matrix(values), c.dequantize(c.quantize(X[7:], "int32", scale=0.001)))


def test_uint16_is_read_from_binary_as_spark_stores_it(c):
    q = c.quantize(X, "uint16")
    codes = pa.table({"v": [row.tobytes() for row in q.data]})
    assert_same(matrix(arrow.dequantize(c, codes, "v", encoding=q.encoding)), c.dequantize(q))
    with pytest.raises(ValueError, match="3 bytes, which are not whole uint16"):
        arrow.dequantize(c, pa.table({"v": [b"odd"]}), "v", encoding=q.encoding)


def test_a_shape_says_what_codes_cannot(c):
    codes = stripped(arrow.quantize(c, TABLE, "v", "bit", size=60))
    values = matrix(arrow.dequantize(c, codes, "v", encoding="bit", shape=60))
    assert_same(values, c.dequantize(c.quantize(X[:, :60], "bit")))


def test_a_given_encoding_wins_over_the_metadata_with_a_warning(c):
    codes = arrow.quantize(c, TABLE, "v", "int8", scale=0.5)
    with pytest.warns(RuntimeWarning, match="its metadata holds another"):
        values = arrow.dequantize(c, codes, "v", encoding=qw.Encoding("int8", scale=1))
    assert_same(matrix(values), matrix(codes).astype("f4"))
