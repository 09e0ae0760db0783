"""GGUF as the input and output of conversions with no scheme."""

import numpy as np
import pytest
from gguf_files import Tensor, load, model, save, save_split

KEYS, TENSORS = model(dtype="f32")
Q = "blk.0.attn_q.weight"


def test_quantizing_and_dequantizing_keep_the_keys_and_all_other_tensors(quantwire):
    lacked = {"theirs": Tensor("mxfp4", (2, 32), bytes(range(34)))}
    first = save_split("in", KEYS, TENSORS | lacked, (9, 11))
    quantwire(f"quantize {first} q.gguf --to q8_0 --skip *norm*")
    keys, tensors = load("q.gguf")
    assert keys == KEYS | {"general.file_type": 7}
    assert (tensors[Q].type, tensors["theirs"]) == ("q8_0", lacked["theirs"])
    assert "mxfp4" in quantwire("dequantize q.gguf y.gguf", code=2)

    quantwire("dequantize q.gguf y.gguf --skip theirs")
    keys, values = load("y.gguf")
    assert keys == KEYS | {"general.file_type": 0}
    assert list(values) == [*TENSORS, "theirs"]
    blocks = np.frombuffer(tensors[Q].data, [("scale", "f2"), ("codes", "i1", 32)])
    expected = np.float32(blocks["scale"])[:, None] * blocks["codes"]
    assert values[Q] == Tensor.of(expected.reshape(2, 256))
    assert np.abs(values[Q].array() - TENSORS[Q]).max() < 1e-3
    assert values["output_norm.weight"] == Tensor.of(TENSORS["output_norm.weight"])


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
