"""--mean, --std, --channel-axis and --unit-length."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

FRAME = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
VALUES = (FRAME - np.float32([123.675, 116.28, 103.53])) / np.float32([58.395, 57.12, 57.375])
NORMALIZE = "--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375"
TO_INT8 = "--to int8 --scale 0.0187 --zero-point -14"
CODES = np.clip(np.rint(VALUES / np.float32(0.0187)) - 14, -128, 127).astype(np.int8)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_frame_gets_the_codes_of_its_normalized_values(quantwire, server, dtype):
    np.save("hwc.npy", FRAME.astype(dtype))
    np.save("chw.npy", FRAME.astype(dtype).transpose(2, 0, 1))
    quantwire(f"quantize hwc.npy q.npy {TO_INT8} {NORMALIZE}")
    assert_array_equal(np.load("q.npy"), CODES, strict=True)
    remotely = f"--server {server.address}"
    quantwire(f"quantize chw.npy r.npy {TO_INT8} {NORMALIZE} --channel-axis 0 {remotely}")
    assert_array_equal(np.load("r.npy"), CODES.transpose(2, 0, 1), strict=True)


def test_a_raw_frame_is_cropped_first(quantwire):
    FRAME.tofile("frame.raw")
    layout = "--from uint8 --shape 20,30,3 --begin 2,5,0 --size 8,9,3"
    quantwire(f"quantize frame.raw q.bin {layout} {TO_INT8} {NORMALIZE}")
    assert Path("q.bin").read_bytes() == CODES[2:10, 5:14].tobytes()


def test_calibrating_on_frames_sees_their_normalized_values(quantwire):
    np.save("frame.npy", FRAME)
    np.save("values.npy", VALUES)
    quantwire(f"calibrate frame.npy ours.json --to uint8 --method mse {NORMALIZE}")
    quantwire("calibrate values.npy expected.json --to uint8 --method mse")
    assert Path("ours.json").read_text() == Path("expected.json").read_text()


def test_the_first_values_of_embeddings_are_calibrated_and_quantized_at_unit_length(quantwire):
    np.save("x.npy", np.float32([[3, 4, 9], [0, 0, 9], [-12, 5, 9]]))
    quantwire("calibrate x.npy e.json --to int8 --size 3,2 --unit-length")
    [scale] = json.loads(Path("e.json").read_text())["scale"]
    assert np.float32(scale) == np.float32(12 / 13) / np.float32(127)
    quantwire("quantize x.npy q.npy --encoding e.json --size 3,2 --unit-length")
    assert np.load("q.npy").tolist() == [[83, 110], [0, 0], [-127, 53]]
    quantwire("requantize q.npy r.npy --to int8 --scale 0.01 --size 3,1 --unit-length")
    assert np.load("r.npy").tolist() == [[100], [0], [-100]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"quantize frame.npy q.npy {TO_INT8} --std 1,0,1", "std[1] is 0"),
        (f"quantize frame.npy q.npy {TO_INT8} --mean 1,2", "mean has 2 values"),
        (f"quantize frame.npy q.npy {TO_INT8}", "--mean"),
        ("calibrate frame.npy e.json --to int8 --std nan", "std is nan"),
        ("quantize . out --scheme w8a8 --unit-length", "--unit-length does not go with --scheme"),
    ],
)
def test_a_bad_normalization_is_named(quantwire, arguments, words):
    np.save("frame.npy", FRAME)
    assert words in quantwire(arguments, code=2)


def test_an_empty_mean_is_not_taken_for_zero(quantwire):
    np.save("frame.npy", FRAME)
    arguments = f"quantize frame.npy q.npy {TO_INT8} --mean".split()
    assert "--mean: is empty" in quantwire(*arguments, "", code=2)
