"""Quantizing GGUF models. ./dev gguf compares the same cases with llama-quantize itself."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from gguf_cases import CASES, DIGESTS, digest, outputs
from gguf_files import (
    Tensor,
    header,
    importance,
    load,
    model,
    noise,
    save,
    save_imatrix,
    save_split,
)

KEYS, TENSORS = model()
Q, NORM = "blk.0.attn_q.weight", "blk.0.attn_norm.weight"
Q8_0 = ("quantize", "in.gguf", "out.gguf", "--scheme", "Q8_0")
Q4_0 = (*Q8_0[:-1], "Q4_0")
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def assert_gives_the_known_file(quantwire, name, *flags):
    case = CASES[name]
    source = case.prepare()
    quantwire.warnings(
        "quantize", source, "out.gguf", "--scheme", case.scheme, *case.flags.split(), *flags
    )
    assert digest(outputs("out")) == json.loads(DIGESTS.read_text())[name]


@pytest.mark.parametrize("name", CASES)
def test_a_made_up_model_gives_llama_quantizes_file(quantwire, name):
    assert_gives_the_known_file(quantwire, name)


@pytest.mark.parametrize("name", ["large tensors, Q6_K", "4 experts, Q4_K_M", "requantized, F16"])
def test_a_server_gives_the_same_file(quantwire, server, name):
    assert_gives_the_known_file(quantwire, name, "--server", server.address)


def test_the_summary_has_each_type_and_each_reason(quantwire):
    save("in.gguf", *model(experts=4))
    out = json.loads(quantwire(*Q4_0, "--json", "--tensor-type", "attn_k=FP16"))
    written = load("out.gguf")[1]
    assert {t["name"]: t["dtype"] for t in out["tensors"]} == {
        name: x.type for name, x in written.items() if x.type[0] == "q"
    }
    reasons = {t["name"]: t["reason"] for t in out["left_alone"]}
    assert reasons[NORM] == "is a norm"
    assert reasons["blk.1.ffn_gate_inp.weight"] == "is a router"
    assert reasons["blk.1.attn_k.weight"] == "is f16 already"
    assert [out["input_bytes"], out["output_bytes"]] == [*map(os.path.getsize, Q4_0[1:3])]
    assert "16 tensors of q4_0 and q6_k" in quantwire(*Q4_0, "--force")


def test_a_dry_run_tells_the_types_and_the_size_and_writes_nothing(quantwire):
    save("in.gguf", KEYS, TENSORS)
    planned = json.loads(quantwire(*Q4_0, "--dry-run", "--json"))
    shown = quantwire("quantize in.gguf --scheme Q4_0 --dry-run")
    assert f"{Q} [2, 256] float16 q4_0" in " ".join(shown.split())
    assert os.listdir() == ["in.gguf"]
    done = json.loads(quantwire(*Q4_0, "--json"))
    for key in "input_bytes", "output_bytes", "left_alone":
        assert planned[key] == done[key]
    for key in "name", "dtype", "shape":
        assert [t[key] for t in planned["tensors"]] == [t[key] for t in done["tensors"]]
    (warning,) = quantwire.warnings("quantize in.gguf --scheme Q2_K_S --dry-run")
    assert "give --imatrix" in warning


def test_a_scheme_may_be_given_by_its_number(quantwire):
    save("in.gguf", KEYS, TENSORS)
    assert quantwire(*Q8_0[:-1], "7", "--dry-run") == quantwire(*Q8_0, "--dry-run")


def test_another_alignment_is_kept(quantwire):
    """llama-quantize keeps the key but aligns to 32, and then cannot read its own file."""
    save("in.gguf", KEYS, TENSORS)
    save("wide.gguf", KEYS | {"general.alignment": 4096}, TENSORS)
    quantwire(*Q8_0)
    quantwire("quantize wide.gguf wide-out.gguf --scheme Q8_0")
    assert load("wide-out.gguf")[1] == load("out.gguf")[1]
    assert os.path.getsize("wide-out.gguf") == 4096 * (len(TENSORS) + 1)


def test_a_vocabulary_of_over_a_million_tokens_is_copied(quantwire):
    count = 1_200_000
    tokens = struct.pack("<IIQ", 9, 8, count) + (struct.pack("<Q", 9) + b"the token") * count
    save("in.gguf", KEYS | {"tokenizer.ggml.tokens": tokens}, TENSORS)
    quantwire(*Q8_0)
    assert tokens in Path("out.gguf").read_bytes()


def write(data, path="in.gguf"):
    return lambda: Path(path).write_bytes(data)


def listing(*listed, keys=KEYS):
    return write(header(keys, listed) + bytes(4096))


def replacing(tensors, keys=KEYS):
    return lambda: save("in.gguf", keys, TENSORS | tensors)


def holding(value, dtype, shape=(2, 256)):
    x = np.zeros(shape, dtype)
    x.flat[-1] = value
    return x


def counts(tensors, keys):
    return write(b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + bytes(64))


FAULTS = {
    "is empty": write(b""),
    "is a Git LFS pointer": write(LFS),
    "is a web page": write(b"<!DOCTYPE html>"),
    "is not a GGUF file": write(b"lmgg" + bytes(100)),
    "is truncated: it has 9000 bytes": lambda: os.truncate("in.gguf", 9000),
    "its header runs past its 500 bytes": lambda: os.truncate("in.gguf", 500),
    "is of GGUF version 1,": write(header(KEYS, [], version=1)),
    "is big-endian": write(header(KEYS, [], version=3 << 24)),
    "tensors, past the limit of 100000": counts(2**63, 0),
    "keys, past the limit of 65536": counts(0, 2**64 - 1),
    'has the key "" twice': counts(0, 2),
    "a key of 1025 bytes": listing(keys={"k" * 1025: 1}),
    "or has an absurd count": listing(keys={"k": struct.pack("<IIQ", 9, 10, 2**61)}),
    "header runs past": listing(keys={"k": struct.pack("<IQ", 8, 2**64 - 8)}),
    "an array of arrays": listing(keys={"k": struct.pack("<IIQ", 9, 9, 1)}),
    "a value of type 13": listing(keys={"k": struct.pack("<I", 13)}),
    "general.alignment of 48": listing(keys={"general.alignment": 48}),
    "general.alignment of 0": listing(keys={"general.alignment": 0}),
    "name of 257 bytes": listing(("n" * 257, (1,), 0, 0)),
    "claims 5 axes": listing(("a", (1,) * 5, 0, 0)),
    "an absurd shape": listing(("a", (2**32, 2**32), 0, 0)),
    "the type numbered 4,": listing(("a", (32,), 4, 0)),
    "rows of 48, but blocks of q8_0 hold 32": listing(("a", (2, 48), 8, 0)),
    "the absurd offset": listing(("a", (8,), 0, 2**64 - 32)),
    "no multiple of the file's alignment": listing(("a", (8,), 0, 4)),
    '"b" overlaps "a"': listing(("a", (16,), 0, 0), ("b", (8,), 0, 32)),
    '"a" is there twice': listing(("a", (8,), 0, 0), ("a", (8,), 0, 32)),
    "has no tensors": listing(),
    "it has no general.architecture": replacing({}, keys={}),
    "it has no clip.block_count": replacing({}, keys={"general.architecture": "clip"}),
    "--allow-requantize": replacing({Q: Tensor("q4_0", (2, 32), bytes(36))}),
    "mxfp4, which quantwire cannot": replacing({Q: Tensor("mxfp4", (2, 32), bytes(34))}),
    "i32, which quantwire cannot": replacing({Q: np.zeros((2, 32), "i4")}),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_faulty_file_gets_its_cause(quantwire, words):
    save("in.gguf", KEYS, TENSORS)
    FAULTS[words]()
    assert words in quantwire(*Q8_0, code=2)


def test_a_header_past_the_limit_is_refused_unread(quantwire):
    listing(keys={"k": struct.pack("<IIQ", 9, 0, 2**29)})()
    os.truncate("in.gguf", 2**30)
    assert "a header past the limit of 512 MiB" in quantwire(*Q8_0, code=2)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("name", "shape"), [(Q, (2, 256)), (NORM, (255,))])
def test_weights_that_are_not_finite_are_refused(quantwire, name, shape, dtype, value):
    save("in.gguf", KEYS, TENSORS | {name: holding(value, dtype, shape)})
    assert f'"{name}": it holds NaN or infinity' in quantwire(*Q8_0, code=2)


def test_so_are_blocks_whose_scales_are_not(quantwire):
    save("in.gguf", KEYS, TENSORS | {Q: Tensor("q8_0", (2, 32), bytes(34) + b"\0\x7c" + bytes(32))})
    assert "holds NaN or infinity" in quantwire(*Q8_0, code=2)


@pytest.mark.parametrize(
    ("scheme", "value"), [("F16", 7e4), ("BF16", 3.4e38), ("Q8_0", 1e7), ("Q6_K", 1e10)]
)
def test_weights_too_large_for_their_type_are_refused(quantwire, scheme, value):
    save("in.gguf", KEYS, TENSORS | {Q: holding(value, "f4")})
    assert f'"{Q}": it has values too large for' in quantwire(*Q8_0[:-1], scheme, code=2)


def test_the_hint_for_rows_that_no_block_divides_works(quantwire):
    save("in.gguf", KEYS, TENSORS | {Q: noise("", (2, 40))})
    hint = quantwire(*Q8_0, code=2).split("'")[1]
    quantwire(*Q8_0, "--tensor-type", hint)
    assert load("out.gguf")[1][Q].type == "f16"
    assert "--pure allows no other" in quantwire(*Q4_0, "--force", "--pure", code=2)


SECOND = "in-00002-of-00002.gguf"
SPLIT_FAULTS = {
    f"{SECOND}: No such file": lambda: os.remove(SECOND),
    f"{SECOND} is truncated": lambda: os.truncate(SECOND, 3000),
    f"{SECOND} is not part 2": lambda: save(SECOND, {"split.no": np.uint16(0)}, {}),
    "are not of one model": lambda: save(SECOND, {"split.no": np.uint16(1)}, {}),
    "is there twice": lambda: save(SECOND, {"split.no": np.uint16(1)}, TENSORS),
}


@pytest.mark.parametrize("words", SPLIT_FAULTS)
def test_a_faulty_part_gets_its_cause(quantwire, words):
    first = save_split("in", KEYS, TENSORS, (9, 10))
    SPLIT_FAULTS[words]()
    assert words in quantwire("quantize", first, *Q8_0[2:], code=2)


def test_a_split_model_is_named_by_its_first_part_and_never_replaced(quantwire):
    first = save_split("in", KEYS, TENSORS, (9, 10))
    assert "ends in -00001-of-00002.gguf" in quantwire("quantize", SECOND, *Q8_0[2:], code=2)
    for out in [SECOND], ["in.gguf", "--keep-split"]:
        assert "is an input too" in quantwire("quantize", first, *out, *Q8_0[3:], "--force", code=2)
    os.rename(first, "in.gguf")
    assert "its name must end in -00001-of-00002.gguf" in quantwire(*Q8_0, code=2)


def weights(value=1, length=256):
    return holding(value, "f4", (1, length)), np.ones(1, "f4")


def cut_short(path):
    save_imatrix(path, importance(TENSORS))
    os.truncate(path, 3000)


@pytest.mark.parametrize("path", ["m.gguf", "m.dat"])
@pytest.mark.parametrize(
    ("words", "make"),
    [
        ("another model: it has 512 weights", lambda p: save_imatrix(p, {Q: weights(length=512)})),
        ('another model: it has weights for "a"', lambda p: save_imatrix(p, {"a": weights()})),
        ("has the weight nan", lambda p: save_imatrix(p, {Q: weights(np.nan)})),
        ("has the weight inf", lambda p: save_imatrix(p, {Q: weights(np.inf)})),
        ("has the weight -1", lambda p: save_imatrix(p, {Q: weights(-1)})),
        ("is truncated", cut_short),
        ("is a Git LFS pointer", lambda p: Path(p).write_bytes(LFS)),
        ("is empty", lambda p: Path(p).write_bytes(b"")),
        ("is not an importance matrix", lambda p: Path(p).write_text("The text to calibrate on")),
        ("but no importance matrix", lambda p: save(p, KEYS, TENSORS)),
        (
            "has no .counts",
            lambda p: save(p, {"imatrix.chunk_count": 1}, {"a.in_sum2": weights()[0]}),
        ),
        ("No such file", lambda p: None),
    ],
)
def test_a_faulty_matrix_gets_its_cause(quantwire, path, words, make):
    save("in.gguf", KEYS, TENSORS)
    make(path)
    assert words in quantwire(*Q4_0, "--imatrix", path, code=2)


def test_a_matrix_that_fits_only_in_part_gets_warnings(quantwire):
    save("in.gguf", KEYS, TENSORS)
    entries = importance(TENSORS)
    entries["blk.2.attn_q.weight"] = entries.pop(Q)
    save_imatrix("m.gguf", entries)
    extra, missing = quantwire.warnings(*Q4_0, "--imatrix", "m.gguf")
    assert '"blk.2.attn_q.weight", which the model lacks' in extra
    assert f'no weights for "{Q}"' in missing
    error = quantwire("quantize in.gguf o.gguf --scheme Q2_K_S --imatrix m.gguf", code=2)
    assert f'needs importance for "{Q}", which m.gguf lacks' in error


@pytest.mark.parametrize(
    ("architecture", "flags", "words"),
    [
        ("llama", "--tensor-type attn_x=q8_0", '"attn_x" chose no tensor'),
        ("llama", "--tensor-type attn_q=q8_0 --pure", "--pure and the float schemes pass over it"),
        ("novel", "", '"novel" is not one of llama.cpp b9222'),
    ],
)
def test_what_is_passed_over_gets_a_warning(quantwire, architecture, flags, words):
    save("in.gguf", *model(architecture))
    (warning,) = quantwire.warnings(*Q8_0, *flags.split())
    assert words in warning


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.gguf o.gguf --scheme IQ2_XS", "IQ2_XS is a scheme of llama-quantize that quantwire"),
        ("in.gguf o.gguf --scheme Q4_K_N", "did you mean q4_k_"),
        ("in.gguf o.gguf --scheme w4a16", "is for a Hugging Face model's folder"),
        ("in.gguf o.gguf --scheme Q2_K_S", "give --imatrix"),
        ("in.gguf o.safetensors --scheme Q4_0", "must end in .gguf"),
        ("in.gguf o.gguf", "give a --scheme"),
        ("in.gguf o.gguf Q4_K_M", "a scheme goes after --scheme"),
        ("in.gguf --scheme Q4_0", "OUT is required"),
        (". o.gguf --scheme Q4_K_M", "convert_hf_to_gguf.py"),
        ("in.gguf o.gguf --scheme Q4_0 --skip a", "--skip does not go with"),
        ("in.gguf o.gguf --scheme Q4_0 --block-size 32", "--block-size does not go with"),
        ("in.gguf o.gguf --to q4_0 --pure", "--pure goes only with a --scheme for GGUF"),
        (". o --scheme w8a8 --imatrix m", "--imatrix goes only with a --scheme for GGUF"),
        ("in.gguf o.gguf --scheme Q4_0 --tensor-type attn_q", "needs PATTERN=TYPE"),
        ("in.gguf o.gguf --scheme Q4_0 --tensor-type attn_q=", "needs PATTERN=TYPE"),
        ("in.gguf o.gguf --scheme Q4_0 --tensor-type *attn=f16", "is no regular expression"),
        ("in.gguf o.gguf --scheme Q4_0 --tensor-type attn=mxfp4", 'names "mxfp4", but the types'),
        ("in.gguf o.gguf --scheme Q4_0 --output-tensor-type q4_k_m", 'names "q4_k_m"'),
        ("in.gguf in.gguf --scheme Q4_0 --force", "is an input too"),
    ],
)
def test_a_bad_argument_is_named(quantwire, arguments, words):
    save("in.gguf", KEYS, TENSORS)
    assert words in quantwire("quantize", *arguments.split(), code=2)


def test_an_existing_part_is_replaced_only_with_force(quantwire):
    split = "quantize", save_split("in", KEYS, TENSORS, (9, 10)), "out", *Q8_0[3:], "--keep-split"
    Path("out-00002-of-00002.gguf").write_text("mine")
    assert "--force" in quantwire(*split, code=3)
    assert quantwire(*split, "--force").startswith("out-00001-of-00002.gguf: ")
    assert len(load("out-00002-of-00002.gguf")[1]) == 10
