"""What the conversions write."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quantwire as qw

X = np.random.default_rng(0).standard_normal((6, 64), dtype=np.float32)


def encoding(path="q.npy"):
    return json.loads(Path(f"{path}.json").read_text())


@pytest.fixture(autouse=True)
def _input(quantwire):
    np.save("x.npy", X)


def test_given_parameters_give_the_codes_of_the_formula(quantwire):
    out = quantwire("quantize x.npy q.npy --to int8 --scale 0.01 --zero-point -3")
    rounded = np.rint(X / np.float32(0.01)) - 3
    codes = np.clip(rounded, -128, 127).astype(np.int8)
    assert_array_equal(np.load("q.npy"), codes, strict=True)
    assert f"{(rounded < -128).sum()} clipped low, {(rounded > 127).sum()} clipped high" in out
    assert encoding() == {
        "format": "quantwire-encoding",
        "version": 1,
        "shape": [6, 64],
        "dtype": "int8",
        "profile": "onnx",
        "scale": [0.01],
        "zero_point": [-3],
    }
    quantwire("dequantize", "q.npy", "y.npy")
    values = (codes.astype(np.float32) + 3) * np.float32(0.01)
    assert_array_equal(np.load("y.npy"), values, strict=True)
    assert set(quantwire.files()) == {"x.npy", "q.npy", "q.npy.json", "y.npy"}


def test_scales_are_computed_for_each_index_of_an_axis(quantwire):
    quantwire("quantize x.npy q.npy --to int8 --axis -1")
    scale = np.abs(X).max(axis=0) / np.float32(127)
    assert_array_equal(np.float32(encoding()["scale"]), scale)
    assert_array_equal(np.load("q.npy"), np.rint(X / scale))


@pytest.mark.parametrize(
    ("flags", "options", "stored"),
    [
        ("uint16 --symmetric", {"symmetric": True}, ("uint16", (6, 64))),
        ("int8 --no-symmetric", {"symmetric": False}, ("int8", (6, 64))),
        ("int8 --scale 0.01 --clamp -9,20", {"scale": 0.01, "clamp": (-9, 20)}, ("int8", (6, 64))),
        ("uint8 --scale 0.1 --offset -2", {"scale": 0.1, "offset": -2}, ("uint8", (6, 64))),
        (
            "int8 --profile ncnn --axis 0 --multiplier 1,2,3,4,5,60",
            {"profile": "ncnn", "axis": 0, "multiplier": [1, 2, 3, 4, 5, 60]},
            ("int8", (6, 64)),
        ),
        (
            "int4 --axis 1 --block-size 24 --scale-dtype float16",
            {"axis": 1, "block_size": 24, "scale_dtype": "float16"},
            ("uint8", (192,)),
        ),
        ("float8_e4m3fn --block-shape 4,0", {"block_shape": (4, 0)}, ("uint8", (6, 64))),
        (
            "float8_e5m2 --scale 1e-5 --no-saturate",
            {"scale": 1e-5, "saturate": False},
            ("uint8", (6, 64)),
        ),
        ("q4_0", {}, ("uint8", (216,))),
        ("mxfp4", {}, ("uint8", (192,))),
        ("nvfp4", {}, ("uint8", (192,))),
        ("nvfp4 --tensor-scale 100", {"tensor_scale": 100}, ("uint8", (192,))),
    ],
)
@pytest.mark.filterwarnings("ignore:some finite values")
def test_flags_mean_what_pythons_arguments_do(quantwire, server, flags, options, stored):
    warnings = quantwire.warnings(f"quantize x.npy q.npy --to {flags}")
    assert len(warnings) == ("--no-saturate" in flags)
    quantwire("dequantize", "q.npy", "y.npy")
    codes = np.load("q.npy")
    assert (codes.dtype, codes.shape) == stored
    with qw.Client(server.address) as client:
        q = client.quantize(X, flags.split()[0], **options)
        assert codes.tobytes() == q.data.tobytes()
        assert_array_equal(np.load("y.npy"), client.dequantize(q), strict=True)
        assert client.quantize(X, qw.Encoding.load("q.npy.json")).data.tobytes() == codes.tobytes()


def test_an_encoding_from_python_gives_pythons_codes(quantwire, server):
    with qw.Client(server.address) as client:
        q = client.quantize(X, "uint8", axis=1, profile="pytorch")
    q.encoding.save("e.json")
    quantwire("quantize x.npy q.npy --encoding e.json")
    assert_array_equal(np.load("q.npy"), q.data, strict=True)


def test_a_leading_zero_does_not_make_a_number_octal(quantwire):
    quantwire("quantize x.npy q.npy --to int8 --scale 1 --zero-point -010 --clamp -020,020")
    assert (encoding()["zero_point"], encoding()["clamp"]) == ([-10], [-20, 20])
    quantwire("quantize x.npy r.npy --to int8 --axis 01 --block-size 016")
    assert encoding("r.npy")["block_size"] == 16


def test_codes_from_elsewhere_dequantize_by_flags(quantwire):
    np.save("codes.npy", np.uint8([[0, 128], [255, 7]]))
    assert "give --encoding or --scale" in quantwire("dequantize", "codes.npy", "y.npy", code=2)
    quantwire("dequantize --scale 1,2 codes.npy y.npy --zero-point 128 --axis 0 --to float16")
    assert_array_equal(np.load("y.npy"), np.float16([[-128, 0], [254, -242]]), strict=True)


def test_requantize_slices_and_keeps_the_profile(quantwire):
    quantwire("quantize x.npy q.npy --to int8 --scale 0.5 --profile ra8")
    quantwire("requantize q.npy r.npy --to int8 --scale 0.25 --begin 1,2 --size 2,3")
    assert_array_equal(np.load("r.npy"), np.load("q.npy")[1:3, 2:5] * 2, strict=True)
    assert encoding("r.npy")["profile"] == "ra8"


def test_bfloat16_goes_out_with_an_encoding_and_comes_in_by_that_or_a_flag(quantwire):
    rounded = X.astype(ml_dtypes.bfloat16)
    quantwire("cast x.npy b.npy --to bfloat16")
    assert_array_equal(np.load("b.npy"), rounded.view(np.uint16), strict=True)
    np.save("raw.npy", rounded)
    assert "--from" in quantwire("cast raw.npy z.npy --to float32", code=2)
    quantwire("cast b.npy y.npy --to float32")
    quantwire("cast raw.npy z.npy --to float32 --from bfloat16")
    for path in "y.npy", "z.npy":
        assert_array_equal(np.load(path), rounded.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dtype": "uint8"}, "q.npy holds int8, but its encoding is for uint8"),
        ({"dtype": "int4"}, "q.npy holds int8, but its encoding is for int4"),
        ({"shape": [64, 6]}, "q.npy has shape [6, 64]"),
        ({"version": 2}, 'q.npy.json: "version" has 2'),
        ({"scale": [0]}, "source.scale"),
    ],
)
def test_an_encoding_that_does_not_fit_its_codes_is_refused(quantwire, change, words):
    quantwire("quantize x.npy q.npy --to int8")
    Path("q.npy.json").write_text(json.dumps(encoding() | change))
    assert words in quantwire("dequantize", "q.npy", "y.npy", code=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("quantize x.npy q.npy", "--to"),
        ("quantize x.npy --to int8", "OUT"),
        ("quantize x.npy q.npy --to int8 --scale 0", "scale"),
        ("quantize x.npy q.npy --to int8 --scale 0,1", "scale"),
        ("quantize x.npy q.npy --to int8 --scale abc", "--scale"),
        ("quantize x.npy q.npy --to int8 --scale 1 --zero-point 1.5", "--zero-point"),
        ("quantize x.npy q.npy --to int8 --scale 1 --zero-point 4294967296", "--zero-point"),
        ("quantize x.npy q.npy --to int8 --axis 2", "axis"),
        ("quantize x.npy q.npy --to int8 --clamp 1", "--clamp"),
        ("quantize x.npy q.npy --to int8 --lane fast", "--lane"),
        ("quantize x.npy q.npy --to int8 --tls", "--server"),
        ("quantize none.npy q.npy --to int8", "none.npy: No such file"),
        ("quantize x.npy none/q.npy --to int8", "none/q.npy: No such file"),
        ("dequantize x.npy y.npy", "not codes"),
    ],
)
def test_a_bad_argument_is_named(quantwire, arguments, words):
    assert words in quantwire(arguments, code=2)


def peak_memory(quantwire, elements):
    np.lib.format.open_memmap("big.npy", "w+", np.float32, (elements,))[-1] = 127
    # A child's peak starts from its parent's size, so a small parent stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [quantwire.program, "quantize", "big.npy", "q.npy", "--to=int8", "--force"]
    out = subprocess.check_output([sys.executable, "-c", measure, *command], text=True)
    assert np.load("q.npy", mmap_mode="r")[-1] == 127
    return int(out.split()[-1]) * 1024


def test_memory_does_not_grow_with_a_file_that_needs_two_passes(quantwire):
    assert peak_memory(quantwire, 100_000_000) < peak_memory(quantwire, 10_000_000) + 40e6
    os.remove("q.npy")
