import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import quantwire as qw

FILES = sorted((Path(__file__).parents[1] / "vectors").glob("*.jsonl"))


def convert(client, vector):
    source, target = dict(vector["from"]), dict(vector["to"])
    data, dtype = bytes.fromhex(vector["input"]), source.pop("dtype")
    options = {name: vector.get(name) for name in ("profile", "begin", "size")}
    if vector["op"] in ("quantize", "cast"):
        x = np.frombuffer(data, getattr(ml_dtypes, dtype, dtype)).reshape(vector["shape"])
    else:
        x = qw.QuantizedTensor(data, dtype, shape=vector["shape"], **source)
    return getattr(client, vector["op"])(x, target.pop("dtype"), **target, **options)


def check(client, path):
    vectors = [json.loads(line) for line in path.read_text().splitlines()]
    assert vectors
    for vector in vectors:
        result = convert(client, vector)
        data = result.data if isinstance(result, qw.QuantizedTensor) else result
        assert data.tobytes().hex() == vector["expected"], vector["name"]
        for name in ("scale", "zero_point"):
            if expected := vector.get(f"expected_{name}"):
                computed = getattr(result, name)
                each = np.broadcast_to(computed.ravel(), len(expected))
                assert each.tolist() == np.array(expected, computed.dtype).tolist()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_vectors_pass(client, lane, path):
    check(client, path)
    assert client.last_report.lane == lane


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_vectors_pass_in_small_pieces(tight_client, path):
    check(tight_client, path)
