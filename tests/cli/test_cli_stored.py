"""The files in tests/stored, which every release must load."""

from pathlib import Path

import numpy as np
import pytest
from tensor_files import assert_same, load

STORED = Path(__file__).parents[1] / "stored"
X = np.float32([[1, -2, 0.5, 7], [3.5, 0, -14, 6]])


def test_codes_in_npy_give_their_values(quantwire):
    quantwire("dequantize", STORED / "codes.npy", "y.npy")
    assert np.load("y.npy").tolist() == [[1, -2, 0, 7], [4, 0, -14, 6]]


def test_codes_in_safetensors_give_their_values(quantwire):
    quantwire("dequantize", STORED / "quantized.safetensors", "y.safetensors")
    blocks = np.float32([[1, -2, 0, 7], [4, 0, -14, 6]])
    expected = {"blocks": blocks, "mx": np.tile(X, 8), "given": X, "plain": X}
    assert_same(load("y.safetensors"), expected)


def test_a_second_scale_is_read_from_raw_files_and_safetensors(quantwire):
    expected = np.tile(np.float32([[1, -2, 0.5, 6], [3, 0, -12, 6]]), 4)
    quantwire("dequantize", STORED / "nvfp4.bin", "y.npy")
    assert np.load("y.npy").tolist() == expected.tolist()
    quantwire("dequantize", STORED / "nvfp4.safetensors", "y.safetensors")
    assert_same(load("y.safetensors"), {"y": expected})


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("encoding.json", [[3, -3, 2, 15], [9, -19, -100, 29]]),
        ("encoding-range.json", [[0, 0, 255, 255], [255, 255, 0, 0]]),
        ("statistics.json", [[0, 0, 255, 255], [255, 255, 0, 0]]),
    ],
)
def test_encodings_and_statistics_give_their_codes(quantwire, name, codes):
    np.save("x.npy", X)
    encoding = STORED / name
    if name == "statistics.json":
        quantwire("calibrate", encoding, "e.json", "--to", "uint8", "--profile", "faiss")
        encoding = "e.json"
    quantwire("quantize", "x.npy", "q.npy", "--encoding", encoding)
    assert np.load("q.npy").tolist() == codes
