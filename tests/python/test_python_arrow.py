"""Columns of vectors in Arrow tables."""

import numpy as np
import pyarrow as pa
import pytest
from oracle import assert_same, codes, gaussian

import quantwire as qw
from quantwire import arrow

X = gaussian((50, 64))
KINDS = {
    "list": pa.list_,
    "large list": pa.large_list,
    "fixed-size list": lambda value: pa.list_(value, 64),
    "tensor": lambda value: pa.fixed_shape_tensor(value, [64]),
}


def column(x, kind="list", null=()):
    kind = KINDS[kind](pa.from_numpy_dtype(x.dtype))
    storage = getattr(kind, "storage_type", kind)
    lists = pa.array([None if i in null else row for i, row in enumerate(x)], storage)
    return lists if kind is storage else pa.ExtensionArray.from_storage(kind, lists)


def table_of(vectors):
    return pa.table({"id": range(len(vectors)), "v": vectors, "text": ["é"] * len(vectors)})


def rows(table):
    return table["v"].to_pylist()


def with_nulls(x, null):
    return [None if i in null else row for i, row in enumerate(x.tolist())]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_sliced_chunks_with_null_rows_keep_their_kind_and_place(client, kind, dtype):
    x, null = X.astype(dtype), {3, 4, 20, 21, 22, 49}
    whole = column(x, kind, null)
    table = table_of(
        pa.chunked_array([whole[:9], whole[9:9], whole[9:20], whole[20:23], whole[23:]])
    )
    table = table.replace_schema_metadata({"owner": "us"})[2:]

    result = arrow.quantize(client, table, "v", "int8", scale=0.02)
    assert result.schema.field("v").type == KINDS[kind](pa.int8())
    assert rows(result) == with_nulls(codes(x, 0.02), null)[2:]
    assert result.drop_columns("v").equals(table.drop_columns("v"), check_metadata=True)
    report = client.last_report
    assert report == client.quantize(np.delete(x, [0, 1, *null], 0), "int8", scale=0.02).report
    assert report.clipped_high > 0

    values = arrow.dequantize(client, result, "v")
    assert values.schema.field("v").equals(pa.field("v", KINDS[kind](pa.float32())), True)
    assert rows(values) == with_nulls(codes(x, 0.02).astype("f4") * np.float32(0.02), null)[2:]


@pytest.mark.parametrize(
    ("dtype", "fields", "kind"),
    [
        ("int8", {}, "list<item: int8>"),
        ("uint8", {"axis": 1}, "list<item: uint8>"),
        ("int8", {"block_shape": (0, 16)}, "list<item: int8>"),
        ("float16", {}, "list<item: halffloat>"),
        ("bfloat16", {}, "fixed_size_binary[128]"),
        ("float8_e4m3fn", {}, "fixed_size_binary[64]"),
        ("int4", {"axis": -1}, "fixed_size_binary[32]"),
        ("q4_0", {}, "fixed_size_binary[36]"),
        ("bit", {}, "fixed_size_binary[8]"),
        ("uint8", {"axis": 1, "profile": "faiss"}, "list<item: uint8>"),
        ("int8", {"axis": 0}, "struct<codes: list<item: int8>, scale: float>"),
        (
            "uint4",
            {"axis": 0},
            "struct<codes: fixed_size_binary[32], scale: float, zero_point: int32>",
        ),
        (
            "int4",
            {"axis": 1, "block_size": 24},
            "struct<codes: fixed_size_binary[32], scale: list<item: float>>",
        ),
        ("mxfp4", {}, "struct<codes: fixed_size_binary[32], scale: list<item: float>>"),
        ("nvfp4", {}, "struct<codes: fixed_size_binary[32], scale: list<item: float>>"),
        ("nf4", {}, "struct<codes: fixed_size_binary[32], scale: float>"),
    ],
)
def test_any_encoding_gives_the_codes_of_one_call_whatever_the_chunks(client, dtype, fields, kind):
    whole, null = column(X, null={7}), {7}
    table = table_of(pa.chunked_array([whole[:1], whole[1:30], whole[30:]]))
    result = arrow.quantize(client, table, "v", dtype, **fields)
    assert str(result["v"].type) == kind

    q = client.quantize(np.delete(X, 7, 0), dtype, **fields)
    stored = [row["codes"] if "struct" in kind else row for row in rows(result) if row]
    as_bytes = bytes if "binary" in kind else lambda row: np.array(row, q.data.dtype).tobytes()
    assert b"".join(map(as_bytes, stored)) == q.data.tobytes()
    if "struct" not in kind:
        assert arrow.encoding_of(result.schema, "v") == q.encoding

    expected = with_nulls(np.insert(client.dequantize(q), 7, 0, 0), null)
    assert rows(arrow.dequantize(client, result, "v")) == expected
    assert rows(arrow.dequantize(client, result[5:], "v")) == expected[5:]
    assert rows(arrow.dequantize(client, result.take([40, 7, 2]), "v")) == [
        expected[i] for i in (40, 7, 2)
    ]


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_a_tensor_column_keeps_the_shape_of_its_rows(client, dtype):
    x = X.reshape(50, 4, 16)
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(x)})
    result = arrow.dequantize(
        client, arrow.quantize(client, table, "v", dtype, axis=1), "v", "float16"
    )
    expected = client.dequantize(client.quantize(x, dtype, axis=1), "float16")
    assert_same(result["v"].combine_chunks().to_numpy_ndarray(), expected)


@pytest.mark.parametrize("axis", [None, 0])
def test_a_profile_sees_the_type_of_the_values(client, axis):
    x, fields = X.astype(np.float16), {"profile": "compressed-tensors", "axis": axis}
    result = arrow.quantize(client, table_of(column(x)), "v", "int8", **fields)
    assert arrow.encoding_of(result.schema, "v").scale_dtype == "float16"
    expected = client.dequantize(client.quantize(x, "int8", **fields))
    assert rows(arrow.dequantize(client, result, "v")) == expected.tolist()


def test_values_hidden_under_a_null_row_are_left_out(client):
    mask = pa.array([False, True, False])
    vectors = pa.ListArray.from_arrays([0, 2, 5, 7], [1.0, 2, 99, None, 99, 3, 4], mask=mask)
    assert arrow.observe(client, table_of(vectors), "v").max == 4
    assert rows(arrow.quantize(client, table_of(vectors), "v", "int8", scale=1)) == [
        [1, 2],
        None,
        [3, 4],
    ]


@pytest.mark.parametrize("axis", [None, 1])
def test_observe_gives_the_statistics_of_the_vectors(client, axis):
    whole = column(X, null={0, 1})
    table = table_of(pa.chunked_array([whole[:2], whole[2:9], whole[9:]]))
    assert arrow.observe(client, table, "v", axis=axis) == client.observe(X[2:], axis=axis)


def test_a_batch_needs_its_scale_given_or_stored_for_each_row(client):
    [batch] = table_of(column(X)).to_batches()
    with pytest.raises(ValueError, match="each batch would get a scale of its own"):
        arrow.quantize(client, batch, "v", "int8")
    for fields in ({"scale": 0.02}, {"axis": 0}):
        result = arrow.dequantize(client, arrow.quantize(client, batch, "v", "int8", **fields), "v")
        assert isinstance(result, pa.RecordBatch)
        assert rows(result) == client.dequantize(client.quantize(X, "int8", **fields)).tolist()


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize(
    "fields", [{"scale": 1}, {"scale": np.ones(10), "axis": 1}, {"axis": 0}], ids=str
)
def test_a_column_without_vectors_stays_empty(client, count, fields):
    table = pa.table({"v": pa.nulls(count, pa.list_(pa.float32()))})
    assert (
        arrow.dequantize(client, arrow.quantize(client, table, "v", "int4", **fields), "v") == table
    )
    with pytest.raises(ValueError, match="no finite value"):
        arrow.quantize(client, table, "v", "int8")


GOOD = [[1.0, 2.0], None, [3.0, 4.0]]
PERMUTED = pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(50, 4, 16).transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("vectors", "fields", "message"),
    [
        (pa.chunked_array([GOOD, [None, [1.0]]]), {}, "row 4 has length 1, .* have 2"),
        (pa.chunked_array([GOOD, [None, [1.0, None]]]), {"axis": 0}, "row 4 .*null at position 1"),
        ([[], [1.0]], {}, "first vector is empty"),
        ([[np.nan]], {}, "finite"),
        ([1.0, 2.0], {}, "type is double"),
        ([["a"]], {}, "list<item: string>"),
        ([[[1.0]]], {}, "list<item: list"),
        (PERMUTED, {}, "permutation"),
        (GOOD, {"scale": [1, 2, 3], "axis": 1}, r"shape \[2\]: target.scale has 3"),
        (GOOD, {"scale": [1, 2, 3], "axis": 0}, "one encoding for all its rows"),
        (GOOD, {"block_shape": (2, 0)}, "one encoding for all its rows"),
        (GOOD, {"dtype": "int2"}, "2 values, but int2 needs a multiple of 4"),
        (GOOD, {"dtype": "nf4"}, "multiple of 64"),
        (GOOD, {"dtype": "int7"}, "int7"),
    ],
)
def test_a_column_that_cannot_be_quantized_is_refused_with_the_cause(
    client, vectors, fields, message
):
    with pytest.raises(qw.Error, match=f"^column 'v': .*{message}"):
        arrow.quantize(client, table_of(vectors), "v", **{"dtype": "int8"} | fields)


def test_a_mistaken_column_or_operation_is_refused_with_the_cause(client):
    table = table_of(GOOD)
    result = arrow.quantize(client, table, "v", "int8")
    for call, message in [
        (lambda: arrow.observe(client, table, "V"), "no column 'V'.* 'id', 'v', 'text'"),
        (lambda: arrow.observe(client, table.append_column("v", [GOOD]), "v"), "2 columns"),
        (lambda: arrow.observe(client, table, "v", axis=0), "axis 0 counts the rows"),
        (lambda: arrow.quantize(client, table["v"], "v", "int8"), "is a ChunkedArray"),
        (lambda: arrow.quantize(client, result, "v", "int8"), "already quantized"),
        (lambda: arrow.dequantize(client, table, "v"), "not quantized"),
        (lambda: arrow.dequantize(client, result, "v", "bfloat16"), "float32 or float16"),
    ]:
        with pytest.raises(qw.Error, match=message):
            call()


@pytest.mark.parametrize(
    ("metadata", "vectors", "message"),
    [
        ({"quantwire.encoding": "{"}, None, "quantwire.encoding: it is not JSON"),
        (
            {"quantwire.encoding": '{"format": "quantwire-encoding", "version": 2}'},
            None,
            "version is 2",
        ),
        ({"quantwire.shape": "two"}, None, "quantwire.shape is damaged"),
        ({"quantwire.shape": "[3]"}, None, "needs 6"),
        ({}, ["a", "b", "c"], "holds no codes"),
        ({}, [{"codes": [1, 2], "data": 1}], "holds no codes"),
        ({}, [[1, 2], None, [3]], "row 2 has length 1"),
        ({}, [[1, 2], None, [3, 400]], "holds 400"),
        ({}, [{"codes": [1, 2]}, None, {"codes": None}], "row 2 has a null field"),
    ],
)
def test_damaged_codes_or_metadata_are_refused(client, metadata, vectors, message):
    result = arrow.quantize(client, table_of(GOOD), "v", "int8")
    vectors = result["v"] if vectors is None else pa.array(vectors)
    stored = {k.decode(): v for k, v in result.schema.field("v").metadata.items()}
    schema = pa.schema([pa.field("v", vectors.type, metadata=stored | metadata)])
    with pytest.raises(qw.Error, match=message):
        arrow.dequantize(client, pa.table([vectors], schema), "v")
