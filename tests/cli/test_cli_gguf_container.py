"""GGUF as the input and output of conversions with no scheme."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensor_files
from gguf_files import TYPES, Tensor, load, model, save, save_split

KEYS, TENSORS = model(dtype="f32")
Q = "blk.0.attn_q.weight"
VERSION = {"general.quantization_version": 2}


def test_quantizing_and_dequantizing_keep_the_keys_and_all_other_tensors(quantwire):
    lacked = {"theirs": Tensor("mxfp4", (2, 32), bytes(range(34)))}
    first = save_split("in", KEYS, TENSORS | lacked, (9, 11))
    summary = json.loads(quantwire(f"quantize {first} q.gguf --to q8_0 --skip *norm* --json"))
    assert summary["input_bytes"] == sum(part.stat().st_size for part in Path().glob("in-*"))
    keys, tensors = load("q.gguf")
    assert keys == KEYS | {"general.file_type": 7} | VERSION
    assert (tensors[Q].type, tensors["theirs"]) == ("q8_0", lacked["theirs"])
    for command in "dequantize q.gguf y.gguf", "calibrate q.gguf e.json --to int8":
        assert "type mxfp4, which quantwire cannot read; --skip" in quantwire(command, code=2)

    quantwire("dequantize q.gguf y.gguf --skip theirs")
    keys, values = load("y.gguf")
    assert keys == KEYS | {"general.file_type": 0} | VERSION
    assert list(values) == [*TENSORS, "theirs"]
    blocks = np.frombuffer(tensors[Q].data, [("scale", "f2"), ("codes", "i1", 32)])
    expected = np.float32(blocks["scale"])[:, None] * blocks["codes"]
    assert values[Q] == Tensor.of(expected.reshape(2, 256))
    assert np.abs(values[Q].array() - TENSORS[Q]).max() < 1e-3
    assert values["output_norm.weight"] == Tensor.of(TENSORS["output_norm.weight"])


def inspect(quantwire, path):
    return {t.pop("name"): t for t in json.loads(quantwire(f"inspect {path} --json"))["tensors"]}


def test_inspect_shows_the_values_of_blocks_and_names_the_types_that_it_cannot_read(quantwire):
    others = {"theirs": Tensor("iq2_xs", (2, 256), bytes(148)), "ids": np.int32([3, -9])}
    save("in.gguf", KEYS, TENSORS | others)
    quantwire("quantize in.gguf q.gguf --to q4_k --skip *norm*")
    quantwire("dequantize q.gguf y.gguf --skip theirs")
    found, values = inspect(quantwire, "q.gguf"), load("y.gguf")[1][Q].array()
    assert list(found) == [*TENSORS, *others]
    facts = {name: [t[k] for k in ("dtype", "shape", "min", "max")] for name, t in found.items()}
    assert facts[Q] == ["q4_k", [2, 256], values.min(), values.max()]
    assert facts["ids"] == ["int32", [2], -9, 3]
    assert facts["theirs"] == ["ggml:iq2_xs", [2, 256], None, None]


def test_compare_ranks_ggmls_types_and_says_what_it_leaves_out(quantwire):
    save("in.gguf", KEYS, TENSORS)
    ranking = json.loads(quantwire(f"compare in.gguf --include {Q} --json"))["encodings"]
    trials = {trial["flags"].removeprefix("--to "): trial for trial in ranking}
    assert trials.keys() == {kind for kind in TYPES if kind[0] == "q" or "iq4" in kind}
    quantwire(f"quantize in.gguf q.gguf --to q3_k --include {Q}")
    quantwire("dequantize q.gguf y.gguf")
    x, y = np.float64(TENSORS[Q]), load("y.gguf")[1][Q].array()
    assert trials["q3_k"]["bytes"] == len(load("q.gguf")[1][Q].data)
    assert trials["q3_k"]["sqnr"] == pytest.approx(
        10 * np.log10(np.sum(x**2) / np.sum((x - y) ** 2))
    )
    assert "--scheme" in quantwire("compare in.gguf").splitlines()[-1]
    (warning,) = quantwire.warnings("compare q.gguf --to q8_0")
    assert f'"{Q}": left out, being quantized already' in warning


def test_blocks_go_to_other_containers_as_values_or_as_they_are(quantwire):
    save("in.gguf", KEYS, TENSORS)
    quantwire("quantize in.gguf q.gguf --to q6_k --skip *norm*")
    quantwire(f"dequantize q.gguf y.npy --include {Q}")
    quantwire(f"dequantize q.gguf most.safetensors --skip {Q}")
    assert tensor_files.load("most.safetensors")[Q].tobytes() == load("q.gguf")[1][Q].data
    quantwire("dequantize most.safetensors all.safetensors")
    values = tensor_files.load("all.safetensors")
    assert {name: x.shape for name, x in values.items()} == {n: x.shape for n, x in TENSORS.items()}
    assert np.array_equal(values[Q], np.load("y.npy"))


def test_narrowing_the_norms_gets_a_warning(quantwire):
    save("in.gguf", KEYS, TENSORS)
    (warning,) = quantwire.warnings("cast in.gguf out.gguf --to float16")
    assert "norms and biases in float32" in warning


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("x.npy o.gguf --to q8_0", "convert_hf_to_gguf.py"),
        ("in-00001-of-00002.gguf o.gguf --to mxfp4", "no type with the layout of mxfp4"),
        ("in-00001-of-00002.gguf o.gguf --to int8", "no type with the layout of int8"),
        ("in-00001-of-00002.gguf o.gguf --to q8_0", "has rows of 40, but blocks of q8_0 hold 32"),
        ("in-00001-of-00002.gguf in-00002-of-00002.gguf --to q8_0 --force", "is an input too"),
    ],
)
def test_what_a_gguf_file_cannot_hold_is_refused(quantwire, arguments, words):
    np.save("x.npy", TENSORS[Q])
    save_split("in", *model(width=40), (9, 10))
    assert words in quantwire(f"quantize {arguments}", code=2)
