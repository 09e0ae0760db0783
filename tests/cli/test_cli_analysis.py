"""calibrate, inspect and compare."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensor_files import llama, load, save, save_model

import quantwire as qw

RNG = np.random.default_rng(0)
A, B = np.float32(RNG.standard_t(3, (2, 500, 64)))


@pytest.fixture(autouse=True)
def _inputs(quantwire):
    np.save("a.npy", A)
    np.save("b.npy", B)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("uint8", {}),
        ("int8 --method percentile --percentile 99", {"method": "percentile", "percentile": 99}),
        ("int4 --method mse --no-symmetric", {"method": "mse", "symmetric": False}),
        ("uint8 --profile faiss", {"profile": "faiss"}),
    ],
)
def test_calibrating_on_files_gives_pythons_encoding(quantwire, server, flags, options):
    out = quantwire(f"calibrate a.npy b.npy e.json --axis 1 --to {flags}")
    assert "64 groups, from 64000 values" in out
    quantwire("quantize a.npy q.npy --encoding e.json")
    with qw.Client(server.address) as client:
        seen = client.observe(np.vstack([A, B]), axis=1)
        encoding = client.calibrate(seen, flags.split()[0], **options)
        assert np.load("q.npy").tobytes() == client.quantize(A, encoding).data.tobytes()
    encoding.save("python.json")
    assert (
        json.loads(Path("e.json").read_text()).keys()
        == json.loads(Path("python.json").read_text()).keys()
    )


def test_statistics_from_anywhere_merge_as_their_samples_do(quantwire, server):
    flags = "--to", "int8", "--method", "mse", "--force"
    save("w.safetensors", {"a": A, "ids": np.arange(3), "b": B, "other": A * 9})
    quantwire("calibrate", "w.safetensors", "whole.json", *flags, "--axis", 1, "--skip", "other")
    quantwire("calibrate a.npy e.json --to int8 --axis 1 --save-statistics a.json")
    with qw.Client(server.address) as client:
        assert qw.Statistics.load("a.json") == client.observe(A, axis=1)
        client.observe(B, axis=1).save("B.JSON")
    for inputs in ("a.json", "B.JSON"), ("a.npy", "B.JSON"):
        assert (
            json.loads(quantwire("calibrate", *inputs, "e.json", *flags, "--json"))["count"]
            == 64000
        )
        assert Path("e.json").read_text() == Path("whole.json").read_text()
    error = quantwire("calibrate", "a.json", "e.json", *flags, "--axis", -1, code=2)
    assert "observed with --axis 1, but the flags or the other inputs have --axis -1" in error


def test_a_forgotten_output_is_pointed_out_before_force_is(quantwire):
    np.save("x.npy", np.float32([1, 2]))
    quantwire("calibrate x.npy e.json --to int8 --save-statistics seen.json")
    error = quantwire("calibrate x.npy seen.json --to int8", code=3)
    assert "the last argument is the encoding file to write, and seen.json exists" in error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("calibrate e.json --to int8", "needs an input"),
        ("calibrate a.npy b.npy --to int8 --force", "b.npy does not end in .json"),
        ("calibrate a.npy e.json --to int8 --method percentil", "did you mean percentile?"),
        ("calibrate a.npy e.json --to int8 --method percentile --percentile 101", "101"),
        ("calibrate a.npy narrow.npy e.json --to int8 --axis 1", "narrow.npy: statistics"),
        ("calibrate nan.npy e.json --to int8", "finite"),
        ("calibrate ids.npy e.json --to int8", "no floats"),
        ("calibrate a.npy e.json --to int8 --save-statistics e.json", "two outputs"),
        ("calibrate none.npy e.json --to int8 --percentile 99", "only the method"),
        ("calibrate a.npy e.json --to nf4", "needs no calibration"),
        ("calibrate a.npy e.json --to mxfp4", "needs no calibration"),
        ("calibrate shard.safetensors e.json --to int8", "already quantized"),
        ("compare shard.safetensors", "already quantized"),
        ("compare ids.npy", "no floats"),
        ("compare a.npy --axis 0", "--to"),
        ("compare narrow.npy --to int8,q4_0", "multiple of 32"),
    ],
)
def test_a_bad_argument_is_named(quantwire, arguments, words):
    np.save("narrow.npy", A[:, :5])
    np.save("nan.npy", np.float32([np.nan, np.inf]))
    np.save("ids.npy", np.int32([1, 2]))
    save("shard.safetensors", {"fc.weight": np.int8([[1]]), "fc.weight_scale": np.float32([[1]])})
    assert words in quantwire(arguments, code=2)


def inspect(quantwire, *arguments):
    found = json.loads(quantwire("inspect", *arguments, "--json"))["tensors"]
    return {tensor.pop("name"): tensor for tensor in found}


def test_inspect_gives_each_range_and_what_is_not_finite(quantwire):
    ramp = np.repeat(np.arange(16), np.arange(1, 17))
    tensors = {
        "ramp": ramp.astype(ml_dtypes.bfloat16),
        "ids": ramp,
        "bytes": ramp.astype(np.uint8),
        "broken": np.float32([[np.nan, -np.inf, np.inf], [-2, 0.5, 1]]),
        "mask": np.ones((1,) * 9, bool),
        "empty": np.zeros((0, 2), np.float16),
        "complex": np.complex64([1j]),
    }
    save("w.safetensors", tensors)
    found = inspect(quantwire, "w.safetensors")
    assert [(n, t["dtype"], tuple(t["shape"])) for n, t in found.items()] == [
        (name, x.dtype.name, x.shape) for name, x in tensors.items()
    ]
    for name in "ramp", "ids", "bytes":
        assert found[name]["histogram"] == list(range(1, 17))
    figures = {
        n: [t[k] for k in ("min", "max", "nan_count", "infinite_count")] for n, t in found.items()
    }
    assert figures["ids"] == [0, 15, 0, 0]
    assert figures["broken"] == [-2, 1, 1, 2]
    assert figures["mask"] == [1, 1, 0, 0]
    assert figures["empty"] == [None, None, 0, 0]
    assert figures["complex"] == [None] * 4
    row = quantwire("inspect", "w.safetensors", "--include", "ramp").splitlines()[1]
    assert row.split() == ["ramp", "bfloat16", "[136]", "0", "15", "0", "0", "|▁▁▂▂▃▃▄▄▅▅▆▆▇▇██|"]


@pytest.mark.parametrize("dtype", [">i8", "u8", "u4", "?"])
def test_inspect_takes_integers_that_the_service_lacks(quantwire, dtype):
    np.save("ids.npy", np.array([0, 1, 1], dtype))
    found = inspect(quantwire, "ids.npy")["ids"]
    assert (found["min"], found["max"], found["histogram"]) == (0, 1, [1, *[0] * 14, 2])


def test_inspect_shows_the_values_that_codes_stand_for(quantwire):
    quantwire("quantize a.npy q.safetensors --to int4 --axis 0")
    quantwire("dequantize q.safetensors y.npy")
    codes, values = inspect(quantwire, "q.safetensors")["a"], inspect(quantwire, "y.npy")["y"]
    assert codes == values | {"dtype": "int4"}
    assert (values["min"], values["max"]) == (np.load("y.npy").min(), np.load("y.npy").max())


def test_inspect_reads_a_models_folder_and_fortran_order(quantwire):
    save_model("model", llama(), shards=3)
    assert inspect(quantwire, "model").keys() == llama().keys()
    np.save("f.npy", np.asfortranarray(A))
    assert inspect(quantwire, "f.npy")["f"] == inspect(quantwire, "a.npy")["a"]


def test_inspect_takes_several_files_and_a_pattern_that_only_one_matches(quantwire):
    save("w.safetensors", {"a": B, "c": A})
    found = json.loads(quantwire("inspect a.npy b.npy w.safetensors --skip b --json"))["tensors"]
    assert [(t["file"], t["name"], t["max"]) for t in found] == [
        ("a.npy", "a", A.max()),
        ("w.safetensors", "a", B.max()),
        ("w.safetensors", "c", A.max()),
    ]
    rows = [row.split()[:2] for row in quantwire("inspect a.npy b.npy").splitlines()]
    assert rows == [["file", "tensor"], ["a.npy", "a"], ["b.npy", "b"]]
    assert "matches no tensor" in quantwire("inspect a.npy b.npy --skip c", code=2)
    assert "none.npy" in quantwire("inspect a.npy none.npy", code=2)


def test_compare_gives_what_quantizing_with_those_flags_does(quantwire):
    tensors = {
        "tame": np.float32(RNG.uniform(-1, 1, (8, 64))),
        "wild": A,
        "ones": np.full((64, 64), 127, "f4"),
    }
    save("w.safetensors", tensors)
    ranking = json.loads(quantwire("compare", "w.safetensors", "--json"))["encodings"]
    assert len(ranking) > 8
    assert [trial["bytes"] for trial in ranking] == sorted(trial["bytes"] for trial in ranking)
    for place, trial in enumerate(ranking):
        assert trial["best"] == all(trial["sqnr"] > other["sqnr"] for other in ranking[:place])
    for trial in ranking[::2]:
        flags = *trial["flags"].split(), "--force", "--json"
        done = json.loads(quantwire("quantize", "w.safetensors", "q.safetensors", *flags))[
            "tensors"
        ]
        quantwire("dequantize q.safetensors y.safetensors --force")
        assert trial["bytes"] == sum(x.nbytes for x in load("q.safetensors").values())
        assert trial["clipped"] == sum(t["clipped_low"] + t["clipped_high"] for t in done)
        noise = {
            n: np.sum((np.float64(y) - tensors[n]) ** 2) for n, y in load("y.safetensors").items()
        }
        signal = {n: np.sum(np.float64(x) ** 2) for n, x in tensors.items()}
        sqnr = 10 * np.log10(sum(signal.values()) / sum(noise.values()))
        assert trial["sqnr"] == pytest.approx(sqnr, abs=1e-3)
        worst = sorted((name for name in noise if noise[name]), key=lambda n: signal[n] / noise[n])
        assert_array_equal([tensor["name"] for tensor in trial["worst"]], worst)


def test_compare_counts_the_lowest_float_as_signal(quantwire):
    np.save("mask.npy", np.tril(np.full((32, 32), np.finfo("f4").min, "f4")))
    (trial,) = json.loads(quantwire("compare mask.npy --to mxfp4 --json"))["encodings"]
    assert trial["sqnr"] == pytest.approx(trial["worst"][0]["sqnr"])


def test_compare_does_not_take_an_overflow_for_no_loss(quantwire):
    np.save("large.npy", np.float32([70000, 1]))
    out = quantwire.start("compare large.npy --to float16,bfloat16 --json").communicate()[0]
    wide, narrow = json.loads(out)["encodings"]
    assert (wide["flags"], narrow["sqnr"], narrow["best"]) == ("--to bfloat16", 0, False)


def test_compare_counts_a_tensor_that_does_not_fit_as_it_is(quantwire):
    save("w.safetensors", {"fits": A, "odd": A[0, :7]})
    out = quantwire("compare w.safetensors --to q8_0,int8")
    assert [line.split()[:3] for line in out.splitlines()[1:3]] == [
        ["*", "--to", "int8"],
        ["*", "--to", "q8_0"],
    ]
    assert "1 of 2 do not fit it" in out
    assert "dB  fits" in out
    (trial,) = json.loads(quantwire("compare w.safetensors --to q8_0 --json"))["encodings"]
    assert trial["bytes"] == A.size // 32 * 34 + 7 * 4
