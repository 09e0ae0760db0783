"""The files that every release must load."""

from pathlib import Path

import pyarrow.parquet as pq

import quantwire as qw
from quantwire import arrow

STORED = Path(__file__).parents[1] / "stored"
X = [[1, -2, 0.5, 7], [3.5, 0, -14, 6]]


def test_the_encodings_give_their_codes(client):
    q = client.quantize(X, qw.Encoding.load(STORED / "encoding.json"))
    assert q.data.tolist() == [[3, -3, 2, 15], [9, -19, -100, 29]]
    q = client.quantize(X, qw.Encoding.load(STORED / "encoding-range.json"))
    assert q.data.tolist() == [[0, 0, 255, 255], [255, 255, 0, 0]]


def test_the_statistics_equal_new_ones_and_give_their_encoding(client):
    statistics = qw.Statistics.load(STORED / "statistics.json")
    assert statistics == client.observe([*X, [float("nan"), float("inf"), 0.5, 7]], axis=1)
    encoding = client.calibrate(statistics, "uint8", profile="faiss")
    assert encoding == qw.Encoding.load(STORED / "encoding-range.json")


def test_the_tensor_gives_its_values(client):
    q = qw.QuantizedTensor.from_bytes((STORED / "tensor.binpb").read_bytes())
    assert client.dequantize(q).tolist() == [[1, -2, 0, 7], [3.5, 0, -14, 6]]


def test_the_parquet_columns_give_their_values(client):
    table = pq.read_table(STORED / "columns.parquet")
    for column in ("one", "per_row"):
        table = arrow.dequantize(client, table, column)
    assert table.to_pydict() == {
        "id": [1, 2, 3],
        "one": [X[0], None, X[1]],
        "per_row": [[1, -2, 0, 7], None, [4, 0, -14, 6]],
    }
