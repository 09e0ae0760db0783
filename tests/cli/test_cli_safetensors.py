"""Converting .safetensors files, and refusing those that are damaged."""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from tensor_files import assert_same, framed, load, metadata, save

import quantwire as qw

RNG = np.random.default_rng(0)
X = RNG.standard_normal((6, 64), dtype=np.float32)
# The odd sizes leave those after them unaligned.
MIXED = {
    "mask": np.array([True, False, True]),
    "层.权重": X,
    "half": X[:3, :5].astype(np.float16),
    "brain": X.astype(ml_dtypes.bfloat16),
    "ids": np.arange(3),
    "double": X.astype(np.float64),
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 4), np.float32),
    "complex": np.complex64([1j]),
}
FLOATS = ["层.权重", "half", "brain", "double", "scalar", "empty"]
QUANTIZE = ("quantize", "w.safetensors", "q.safetensors", "--to")
DEQUANTIZE = ("dequantize", "q.safetensors", "y.safetensors")


@pytest.fixture(scope="module")
def client(server):
    with qw.Client(server.unix_address) as connected:
        yield connected


@pytest.mark.filterwarnings("ignore:each group holds one value")
def test_a_mixed_file_keeps_its_metadata_and_what_is_not_a_float(quantwire, client):
    save("w.safetensors", MIXED, {"format": "pt", "作者": "a\nb"})
    out = json.loads(quantwire.start(*QUANTIZE, "int8", "--json").communicate()[0])
    assert [warning.split(":")[0] for warning in out["warnings"]] == ['tensor "scalar"']
    assert [tensor["name"] for tensor in out["tensors"]] == FLOATS
    assert {"name": "ids", "reason": "holds int64 with no encoding"} in out["left_alone"]
    assert out["output_bytes"] == Path("q.safetensors").stat().st_size
    quantwire(*DEQUANTIZE)

    expected = {name: client.quantize(MIXED[name], "int8") for name in FLOATS}
    stored = safetensors.numpy.load_file("q.safetensors")
    for name, q in expected.items():
        assert_array_equal(stored[name], q.data, strict=True)
        assert stored[f"{name}:scale"] == q.scale
    assert_same(load("q.safetensors"), stored)
    values = {name: client.dequantize(q) for name, q in expected.items()}
    assert_same(load("y.safetensors"), MIXED | values)
    assert metadata("y.safetensors") == {"format": "pt", "作者": "a\nb"}


def test_every_type_comes_back_as_it_does_through_python(quantwire, client):
    x = np.tile(X, 4)  # Rows that every block divides.
    save("w.safetensors", {"x": x})
    sources = {"float64", "int32", "float32", "float16", "bfloat16"}
    types = [name for name in client.capabilities().types if name not in sources]
    assert len(types) > 20
    for dtype in types:
        quantwire(*QUANTIZE, dtype, "--force")
        quantwire(*DEQUANTIZE, "--force")
        q = client.quantize(x, dtype)
        assert load("q.safetensors")["x"].tobytes() == q.data.tobytes(), dtype
        assert_same(load("y.safetensors"), {"x": client.dequantize(q)})


@pytest.mark.parametrize(
    ("flags", "options", "arrays"),
    [
        (
            "uint4 --axis 1 --block-size 24 --scale-dtype float16",
            {"axis": 1, "block_size": 24, "scale_dtype": "float16"},
            {"scale": "float16 (6, 3)", "zero_point": "uint8 (6, 3)"},
        ),
        (
            "int16 --axis 0 --no-symmetric --scale-dtype bfloat16",
            {"axis": 0, "symmetric": False, "scale_dtype": "bfloat16"},
            {"scale": "bfloat16 (6,)", "zero_point": "int16 (6,)"},
        ),
        (
            "int8 --scale 0.013 --zero-point -3 --offset 1 --scale-dtype float16",
            {"scale": 0.013, "zero_point": -3, "offset": 1, "scale_dtype": "float16"},
            {"scale": "float32 ()", "zero_point": "int32 ()", "offset": "float32 ()"},
        ),
        (
            "uint8 --profile faiss --axis 1",
            {"profile": "faiss", "axis": 1},
            {"min": "float32 (64,)", "max": "float32 (64,)"},
        ),
        (
            "int8 --profile sentence-transformers --min -1 --max 2",
            {"profile": "sentence-transformers", "min": -1, "max": 2},
            {"min": "float32 ()", "max": "float32 ()"},
        ),
        (
            "int8 --profile ncnn --axis 0",
            {"profile": "ncnn", "axis": 0},
            {"multiplier": "float32 (6,)"},
        ),
        ("float8_e4m3fn --block-shape 4,32", {"block_shape": (4, 32)}, {"scale": "float32 (2, 2)"}),
        ("mxfp4", {}, {"scale": "uint8 (6, 2)"}),
        ("nvfp4", {}, {"scale": "float8_e4m3fn (6, 4)", "tensor_scale": "float32 ()"}),
    ],
)
def test_parameters_are_stored_as_narrow_as_they_are(quantwire, client, flags, options, arrays):
    save("w.safetensors", {"x": X})
    quantwire(*QUANTIZE, *flags.split())
    quantwire(*DEQUANTIZE)
    stored = load("q.safetensors")
    q = client.quantize(X, flags.split()[0], **options)
    assert stored.pop("x").tobytes() == q.data.tobytes()
    assert {name[2:]: f"{x.dtype} {x.shape}" for name, x in stored.items()} == arrays
    assert_same(load("y.safetensors"), {"x": client.dequantize(q)})


def test_long_parameter_arrays_stream_on_both_lanes(quantwire, client):
    x = RNG.standard_normal((1201, 1002), dtype=np.float32)
    save("w.safetensors", {"x": x})
    flags = "uint4", "--axis=1", "--block-size=4", "--scale-dtype=float16"
    quantwire(*QUANTIZE, *flags)
    first = Path("q.safetensors").read_bytes()
    quantwire(*QUANTIZE, *flags, "--lane", "stream", "--force")
    assert Path("q.safetensors").read_bytes() == first
    quantwire(*DEQUANTIZE)
    q = client.quantize(x, "uint4", axis=1, block_size=4, scale_dtype="float16")
    assert_same(load("y.safetensors"), {"x": client.dequantize(q)})


def test_patterns_let_each_part_have_its_own_encoding(quantwire, client):
    save("w.safetensors", {"a.0.weight": X, "a.1.weight": X, "b.weight": X, "b.bias": X[0]})
    out = quantwire(*QUANTIZE, "q4_0", "--include", "*.weight", "--skip", "a.*")
    assert "a.*.weight (2)  matches --skip" in out
    assert "b.bias          matches no --include" in out
    out = quantwire("quantize q.safetensors r.safetensors --to int8 --axis 1")
    assert "b.bias    has no axis 1" in out
    assert "b.weight  is already quantized to q4_0" in out
    quantwire("requantize r.safetensors s.safetensors --to nf4 --include a.0.weight")
    quantwire("dequantize s.safetensors y.safetensors")

    columns = client.quantize(X, "int8", axis=1)
    expected = {
        "a.0.weight": client.dequantize(client.requantize(columns, "nf4")),
        "a.1.weight": client.dequantize(columns),
        "b.weight": client.dequantize(client.quantize(X, "q4_0")),
        "b.bias": X[0],
    }
    assert_same(load("y.safetensors"), expected)


def test_a_cast_changes_every_float_and_needs_no_encoding(quantwire):
    given = MIXED | {"byte": X.astype(ml_dtypes.float8_e5m2)}
    save("w.safetensors", given)
    quantwire("cast w.safetensors h.safetensors --to bfloat16")
    cast = {n: given[n].astype(np.float32).astype(ml_dtypes.bfloat16) for n in [*FLOATS, "byte"]}
    assert_same(load("h.safetensors"), given | cast)
    assert metadata("h.safetensors") == {}


def test_the_ending_of_the_output_chooses_its_format(quantwire, client):
    np.save("x.npy", X)
    quantwire("quantize x.npy q.safetensors --to int4 --axis 0")
    quantwire("dequantize q.safetensors y.npy")
    expected = client.dequantize(client.quantize(X, "int4", axis=0))
    assert_array_equal(np.load("y.npy"), expected, strict=True)
    # As a blob of the Hugging Face cache has no ending.
    save("blob", MIXED)
    assert "--include" in quantwire("cast blob z.npy --to float32", code=2)
    quantwire("cast blob z.npy --to float32 --include double")
    assert_array_equal(np.load("z.npy"), X, strict=True)
    for name in "q.onnx", "q":
        assert "must end in .npy, " in quantwire(f"quantize x.npy {name} --to int8", code=2)


def test_an_npy_output_drops_only_the_tensors_that_patterns_leave_out(quantwire):
    save("w.safetensors", {"x": X, "labels": np.arange(6)})
    assert "not 2; choose it" in quantwire("quantize w.safetensors q.npy --to int8", code=2)
    quantwire("quantize w.safetensors q.npy --to int8 --skip labels")
    assert np.load("q.npy").shape == X.shape


def test_flags_describe_codes_from_elsewhere_and_override_stored_ones(quantwire):
    save("w.safetensors", {"q": np.int8([1, -2]), "x": np.float32([127, -64])})
    assert "give --encoding or --scale" in quantwire(
        "dequantize w.safetensors y.safetensors --include q", code=2
    )
    error = quantwire("dequantize w.safetensors y.safetensors --scale 0.5 --skip x", code=2)
    assert "name the codes with --include" in error
    quantwire(*QUANTIZE, "int8")
    quantwire(*DEQUANTIZE, "--scale", "0.5")
    assert_same(load("y.safetensors"), {"q": np.int8([1, -2]), "x": np.float32([63.5, -32])})
    quantwire(*DEQUANTIZE, "--scale", "0.5", "--include", "*", "--force")
    assert_same(load("y.safetensors"), {"q": np.float32([0.5, -1]), "x": np.float32([63.5, -32])})


@pytest.mark.parametrize(
    ("tensors", "flags", "words"),
    [
        ({"x": X}, "int8 --skip y", '--skip "y" matches no tensor'),
        ({"x": X}, "int8 --skip x", "has none left to convert"),
        ({}, "int8", "has no tensors"),
        ({"x": X}, "int8 --from bfloat16", "names its own types"),
        ({"x": X, "y": X[:, :40]}, "q8_0", 'tensor "y" of w.safetensors: target.dtype q8_0 needs'),
        ({"x": X, "x:offset": X}, "int8", '"x:offset" would be read as the offset'),
        ({"x": X, "y": X}, "int8 --axis 2", "too few axes"),
    ],
)
def test_what_cannot_be_converted_is_named(quantwire, tensors, flags, words):
    save("w.safetensors", tensors)
    assert words in quantwire(*QUANTIZE, *flags.split(), code=2)


def test_a_quantized_file_is_not_quantized_again(quantwire):
    save("w.safetensors", {"x": X})
    quantwire(*QUANTIZE, "int8")
    error = quantwire("quantize q.safetensors r.safetensors --to int4", code=2)
    assert "already quantized to int8; use requantize" in error


def entry(begin, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [end - begin], "data_offsets": [begin, end]}


def encoded(extra=None, **fields):
    text = json.dumps({"format": "quantwire-encoding", "version": 1, "dtype": "uint8"} | fields)
    header = {"__metadata__": {"quantwire:a": text}, "a": entry(0, 2), **(extra or {})}
    return framed(header, bytes(4 if extra else 2))


ONE = {"a": entry(0, 4, "F32", [1])}
DAMAGED = {
    "is empty": b"",
    "is truncated: it ends inside its header": framed(ONE)[:20],
    "ends inside its header": framed(ONE)[:5],
    "is truncated: it has 3 bytes of data, and its tensors take 4": framed(ONE, bytes(3)),
    "bytes 4 to 5 of its data belong to no tensor": framed(ONE, bytes(5)),
    "bytes 0 to 1 of its data belong to no tensor": framed({"a": entry(1, 2)}, bytes(2)),
    '"a" and "b" overlap': framed({"a": entry(0, 3), "b": entry(2, 4)}, bytes(4)),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "is a pickle": pickle.dumps(X),
    "is a web page": b"<!doctype html><html>",
    "is not a .safetensors file": b"Entry not found",
    "the limit is 100000000": (100_000_001).to_bytes(8, "little") + b"{}",
    "the limit of 64 levels": framed(b'{"a":' + b"[" * 100_000),
    "the limit of 5000000 values": framed(b'{"a":[' + b"0," * 5_000_000 + b"0]}"),
    "is not JSON in UTF-8": framed(b'{"\xff": 1}'),
    "must map names to strings": framed({"__metadata__": {"step": 1}}),
    'tensor "a" needs a "dtype"': framed({"a": []}),
    "none negative": framed({"a": entry(0, 1, shape=[-1, -1])}, bytes(1)),
    'unknown type "F24"': framed({"a": entry(0, 3, "F24", [1])}, bytes(3)),
    "do not hold F32 of shape [3]": framed({"a": entry(0, 3, "F32")}, bytes(3)),
    "do not hold U8": framed({"a": entry(0, 0, shape=[1 << 32, 1 << 32])}),
    'tensor "\\x1b[2J\\xe2\\x80\\xae"': framed({"\x1b[2J\u202e": {}}),
    "a later quantwire": encoded(version=2),
    "holds uint8, but its encoding is for int8": encoded(dtype="int8"),
    "source.scale is missing": encoded(),
    "has its scale as uint8": encoded({"a:scale": entry(2, 4)}),
}


@pytest.mark.parametrize("words", DAMAGED)
def test_a_damaged_file_gets_its_cause(quantwire, words):
    Path("q.safetensors").write_bytes(DAMAGED[words])
    assert words in quantwire(*DEQUANTIZE, code=2)


@pytest.mark.parametrize("length", [0x80, 0x4B50, 0x8B1F])
def test_a_header_whose_length_looks_like_another_format_is_read(quantwire, length):
    Path("blob").write_bytes(framed(json.dumps(ONE).encode().ljust(length), bytes(4)))
    quantwire("cast blob y.npy --to float16")
    assert_array_equal(np.load("y.npy"), np.float16([0]), strict=True)


def test_control_characters_in_names_are_kept_in_the_file_and_never_printed(quantwire):
    names = ["\x1b]0;x\x07", "a\nb\x00c\x7f", "\x9b2J\u202e"]
    save(
        "w.safetensors", {name: X * (1 + i) for i, name in enumerate(names)} | {"\r": np.arange(2)}
    )
    for arguments in [
        (*QUANTIZE, "int8", "--force"),
        ("inspect", "w.safetensors"),
        ("compare", "w.safetensors"),
    ]:
        for form in [], ["--json"]:
            out = quantwire(*arguments, *form)
            assert out.replace("\n", "").isprintable()
            assert "a\nb" not in out
    assert set(names) < set(load("q.safetensors"))
