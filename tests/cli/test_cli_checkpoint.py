"""Quantizing a Hugging Face folder. ./dev checkpoints compares the result with llm-compressor's."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoint_layout import SCHEMES, by_the_layout, config, contents
from tensor_files import assert_same, llama, load_model, metadata, save, save_model

MODEL = llama()
UP = "model.layers.0.mlp.up_proj.weight"
W8A8 = ("quantize", "model", "out", "--scheme", "w8a8")
INDEX = Path("model/model.safetensors.index.json")
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_gives_the_tensors_of_the_layout(quantwire, scheme, dtype):
    # With rows that fill neither a tile nor a word of zero points.
    tensors = llama(dtype=dtype) | {"a.o_proj.weight": llama(256, dtype=dtype)[UP][:131]}
    # Layers that share a scale lie in different shards.
    save_model("model", dict(sorted(tensors.items(), key=lambda t: "up_proj" in t[0])), shards=2)
    quantwire.warnings("quantize", "model", "out", "--scheme", scheme)
    assert_same(load_model("out"), by_the_layout(tensors, scheme))
    assert metadata(f"out/{FIRST}") == {"format": "pt"}


@pytest.mark.parametrize("job", ["quantize --scheme w8a16", "cast --to float16"])
def test_nan_among_the_weights_is_warned_of(quantwire, job):
    damaged = MODEL[UP].copy()
    damaged[3, 5] = np.nan
    save_model("model", MODEL | {UP: damaged})
    [warning] = quantwire.warnings(f"{job} model out")
    assert warning.startswith(f'tensor "{UP}": the input has NaN')


def test_the_config_is_kept_and_says_what_was_done(quantwire):
    kept = {"rms_norm_eps": 1e-05, "rope_theta": 10000.0, "name": "é", "seed": 2**63}
    save_model("model", MODEL, **kept)
    out = quantwire("quantize model out --scheme W4A16 --block-size 32 --skip *.1.mlp.down*")
    written = config()
    layout = written.pop("quantization_config")
    assert repr(sorted(written.items())) == repr(sorted(config("model").items()))
    assert layout["format"] == "pack-quantized"
    assert layout["config_groups"]["group_0"]["weights"]["group_size"] == 32
    skipped = "model.layers.1.mlp.down_proj"
    assert {"lm_head", skipped} < set(layout["ignore"])
    linear = {name: x for name, x in MODEL.items() if skipped not in name}
    expected = by_the_layout(linear, "w4a16", 32) | {
        f"{skipped}.weight": MODEL[f"{skipped}.weight"]
    }
    assert_same(load_model("out"), expected)
    lines = {" ".join(line.split()) for line in out.splitlines()}
    assert {
        "model.embed_tokens.weight is an embedding",
        "model.layers.*.input_layernorm.weight (2) is a norm",
        "lm_head.weight is in the output head",
        f"{skipped}.weight matches --skip",
    } < lines


def test_routers_and_convolutions_stay_while_experts_are_quantized(quantwire):
    x = MODEL["lm_head.weight"]
    stay = {
        "model.layers.0.mlp.gate.weight": "is a router",
        "model.layers.0.mlp.shared_expert_gate.weight": "is a router",
        "model.layers.0.self_attn.q_norm.weight": "is a norm",
        "model.layers.0.mixer.A_log": "is not a layer's matrix",
        "vision.conv1.weight": "is a convolution",
    }
    tensors = {name: x[None] if "conv" in name else x for name in stay}
    save_model("model", tensors | {"model.layers.0.mlp.experts.0.up_proj.weight": x})
    out = json.loads(quantwire(*W8A8, "--json"))
    assert {tensor["name"]: tensor["reason"] for tensor in out["left_alone"]} == stay
    assert len(out["tensors"]) == 1


def test_a_cache_of_links_gives_what_a_plain_folder_does(quantwire):
    save_model("model", MODEL, shards=2)
    for name in "extra templates/a.jinja", "onnx/model.onnx", "onnx/config.json", ".git/HEAD":
        Path("model", name).parent.mkdir(exist_ok=True)
        Path("model", name).write_text(name)
    Path("model/pytorch_model.bin").write_text("the same weights")
    assert "other weights: onnx/, pytorch_model.bin" in quantwire(*W8A8)
    plain = contents("out")
    copied = {"tokenizer.json", "extra templates/a.jinja"}
    assert set(plain) == {"config.json", INDEX.name, FIRST, SECOND, *copied}
    assert all(plain[name] == Path("model", name).read_bytes() for name in copied)

    os.makedirs("my cache/blobs")
    for number, (name, data) in enumerate(contents("model").items()):
        blob, link = Path(f"my cache/blobs/{number}"), Path("my cache/snapshots/abc", name)
        # As a Windows editor saves them.
        edited = name in ("config.json", INDEX.name)
        blob.write_bytes(b"\xef\xbb\xbf" + data.replace(b", ", b",\r\n") if edited else data)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    before = contents("my cache")
    quantwire("quantize", "my cache/snapshots/abc/", "new/the out/", "--scheme", "w8a8")
    assert contents("new/the out") == plain
    assert not any(path.is_symlink() for path in Path("new").rglob("*"))
    assert contents("my cache") == before
    assert "snapshots/" in quantwire("quantize", "my cache", "x", "--scheme", "w8a8", code=2)


def test_a_config_keeps_the_numbers_that_only_python_writes(quantwire):
    kept = {
        "time_step_limit": [0.0, float("inf")],
        "nested": {"low": -float("inf"), "none": float("nan")},
        "long": [10**30 + 1, -(2**63) - 1, 0.00012345678901234567, 1e22],
        'NaN "Infinity\\': "Infinity",
    }
    save_model("model", MODEL, **kept)
    quantwire(*W8A8)
    assert repr([config()[key] for key in kept]) == repr(list(kept.values()))


def save_sentence_transformer():
    save_model("model", MODEL)
    paths = ["", "1_Pooling", "2_Dense", "./more/3_Router/", "4_Normalize", "../outside"]
    Path("model/modules.json").write_text(json.dumps([{"path": path} for path in paths]))
    modules = [
        "1_Pooling/config.json",
        "2_Dense/config.json",
        "2_Dense/model.safetensors",
        "more/3_Router/query_0_Dense/pytorch_model.bin",
    ]
    for name in [*modules, "onnx/model.onnx"]:
        Path("model", name).parent.mkdir(parents=True, exist_ok=True)
        Path("model", name).write_text(name)
    return modules


def test_the_modules_of_a_sentence_transformer_are_copied(quantwire):
    modules = save_sentence_transformer()
    out, error = quantwire.start(*W8A8, "--json").communicate()
    assert json.loads(out)["not_copied"] == ["onnx/"]
    assert 'SentenceTransformer("out", model_kwargs=' in error
    assert [Path("out", name).read_text() for name in modules] == modules
    Path("model/2_Dense/model.safetensors").write_text(LFS)
    assert "2_Dense/model.safetensors is a Git LFS" in quantwire(*W8A8, "--force", code=2)


def test_a_list_of_modules_that_cannot_be_read_gets_a_warning(quantwire):
    save_sentence_transformer()
    Path("model/modules.json").write_text("[{")
    assert "modules.json is not JSON" in quantwire.warnings(*W8A8)[-1]


def test_a_server_gives_the_same_files(quantwire, server):
    save_model("model", MODEL)
    quantwire(*W8A8)
    quantwire("quantize", "model", "far", "--scheme", "w8a8", "--server", server.address)
    assert contents("far") == contents("out")


def test_a_width_that_the_groups_do_not_divide_gets_one_that_does(quantwire):
    tensors = llama(width=192, inner=256)
    save_model("model", tensors)
    error = quantwire("quantize model out --scheme w4a16", code=2)
    assert "has rows of 192, which groups of 128 do not divide; --block-size 64 " in error
    quantwire("quantize model out --scheme w4a16 --block-size 64")
    assert_same(load_model("out"), by_the_layout(tensors, "w4a16", 64))
    assert "--block-size 64 " in quantwire(
        "quantize model o --scheme w4a16 --block-size 48", code=2
    )
    save_model("odd", llama(width=12))
    assert "a multiple of 8" in quantwire("quantize odd o --scheme w4a16", code=2)


@pytest.mark.parametrize(("width", "size"), [(48, 16), (40, 8)])
def test_groups_that_marlin_refuses_are_never_suggested_and_get_a_warning(quantwire, width, size):
    save_model("model", llama(width=width))
    error = quantwire("quantize model out --scheme w4a16", code=2)
    assert f"has rows of {width}, but the Marlin kernels" in error
    assert "--block-size" not in error
    (warning,) = quantwire.warnings(f"quantize model out --scheme w4a16 --block-size {size}")
    assert "only groups of 32, 64, 128" in warning


@pytest.mark.parametrize(
    ("name", "x", "model_type", "words"),
    [
        ("h.0.attn.c_proj.weight", np.ones((8, 8), "f4"), "gpt2", "is a Conv1D layer"),
        ("mlp.experts.down_proj", np.ones((2, 8, 8), "f4"), "dbrx", "several experts"),
        ("mlp.mystery.weight", np.ones((8, 8), "f4"), "new", "not known as a linear layer"),
        ("mlp.up_proj.weight", np.ones((2, 8, 8), "f4"), "new", "has 3 axes"),
        ("mlp.up_proj.weight", np.ones((8, 8), "i1"), "llama", "is already quantized, to int8"),
        ("mlp.up_proj.weight", np.ones((8, 8), "f8"), "llama", "is float64"),
        ("mlp.up_proj.weight", np.ones((0, 8), "f4"), "llama", "is empty"),
    ],
)
def test_a_layer_that_the_layout_cannot_describe_is_refused(quantwire, name, x, model_type, words):
    save_model("model", MODEL | {name: x}, model_type=model_type)
    error = quantwire(*W8A8, code=2)
    assert f'tensor "{name}"' in error
    assert words in error
    quantwire.warnings(*W8A8, "--skip", name)
    assert_same(load_model("out"), by_the_layout(MODEL, "w8a8") | {name: x})


def point_index_at(shard):
    index = json.loads(INDEX.read_text())
    index["weight_map"]["lm_head.weight"] = shard
    INDEX.write_text(json.dumps(index))


def replace(name, make):
    os.remove(Path("model", name))
    make(Path("model", name))


LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
FAULTS = {
    f"{SECOND} is missing": lambda: os.remove(f"model/{SECOND}"),
    "is a link to gone, which is missing": lambda: replace(SECOND, lambda p: p.symlink_to("gone")),
    f"{SECOND} is truncated": lambda: os.truncate(f"model/{SECOND}", 5000),
    f"{SECOND} is a Git LFS pointer": lambda: Path("model", SECOND).write_text(LFS),
    "tokenizer.json is a Git LFS pointer": lambda: Path("model/tokenizer.json").write_text(LFS),
    "tokenizer.json is a pipe": lambda: replace("tokenizer.json", os.mkfifo),
    '"../x.safetensors", which is outside': lambda: point_index_at("../x.safetensors"),
    '"a/../../x.safetensors", which is outside': lambda: point_index_at("a/../../x.safetensors"),
    "which is outside the folder": lambda: point_index_at(os.path.abspath("x.safetensors")),
    "must be a .safetensors file beside it": lambda: point_index_at("config.json"),
    f'{FIRST} lacks "lm_head.weight"': lambda: point_index_at(FIRST),
    f"is in {FIRST} too": lambda: save(f"model/{SECOND}", MODEL),
    'needs a "weight_map"': lambda: INDEX.write_text("{}"),
    "has neither model.safetensors nor": lambda: os.remove(INDEX),
    "only as pickles": lambda: os.rename(INDEX, "model/pytorch_model.bin.index.json"),
    "config.json: No such file": lambda: os.remove("model/config.json"),
    "config.json is not JSON": lambda: Path("model/config.json").write_text('{"a": 1,}'),
    "config.json nests past": lambda: Path("model/config.json").write_text('{"a":' * 100),
    "the limit of 8 nested folders": lambda: os.symlink(".", "model/loop"),
    "downloads nothing": lambda: shutil.rmtree("model"),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_faulty_folder_gets_its_cause(quantwire, words):
    save_model("model", MODEL, shards=2)
    FAULTS[words]()
    assert words in quantwire(*W8A8, code=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("model out --scheme w4a61", "did you mean w4a16?"),
        ("model out --scheme fp8", "did you mean fp8_dynamic?"),
        ("model out --to int8", "with --scheme"),
        ("model out --scheme w8a8 --axis 0", "--axis does not go with --scheme"),
        ("model out --scheme w8a8 --block-size 32", "is for w4a16"),
        ("model out --scheme nvfp4a16 --block-size 32", "has groups of its own"),
        ("model out --scheme w4a16 --block-size 0", "must be positive"),
        ("model out --scheme w8a8 --include lm_head", "matches no tensor"),
        ("model out --scheme w8a8 --include lm_head.*", "no linear layer to quantize among"),
        ("model/model.safetensors out --scheme w8a8", "is not a folder"),
        ("model model --scheme w8a8 --force", "is the input"),
        ("model ./model/inner --scheme w8a8", "lies in it"),
    ],
)
def test_a_bad_argument_is_named(quantwire, arguments, words):
    save_model("model", MODEL)
    before = contents("model")
    assert words in quantwire("quantize", *arguments.split(), code=2)
    assert contents("model") == before


def test_nvfp4s_second_scale_is_shared_by_the_quantized_layers_of_the_largest_set(quantwire):
    sets = [
        ["a.q_proj", "a.k_proj", "a.v_proj", "a.b_proj", "a.forget_gate.f_a_proj", "a.g_proj"],
        ["b.q_a_proj", "b.kv_a_proj_with_mqa"],
        ["b.kv_proj"],
        ["c.q_proj", "c.v_proj"],
        ["d.q_proj"],
        ["d.v_proj"],
        ["w1", "w3"],
    ]
    layers = [*(layer for each in sets for layer in each), "c.k_proj"]
    sizes = {layer: 2.0**n for n, layer in enumerate(layers)}
    save_model("model", {f"{k}.weight": np.full((1, 16), x, "f4") for k, x in sizes.items()})
    quantwire.warnings("quantize model out --scheme nvfp4a16 --skip c.k_proj.weight")
    found = load_model("out")
    for each in sets:
        shared = {found[f"{layer}.weight_global_scale"].item() for layer in each}
        assert shared == {448 * 6 / sizes[each[-1]]}


def test_a_shard_of_a_quantized_model_is_refused(quantwire):
    save_model("model", MODEL)
    quantwire(*W8A8)
    shard = "out/model.safetensors q.safetensors --to int8"
    assert "already quantized" in quantwire(f"quantize {shard}", code=2)
    quantwire(f"quantize {shard} --include lm_head.weight")


def test_an_unset_variable_as_the_output_does_not_mean_this_folder(quantwire):
    save_model("model", MODEL)
    assert "is empty" in quantwire("quantize", "model", "", "--scheme=w8a8", code=2)


def test_force_replaces_an_earlier_model_and_spares_other_files(quantwire):
    save_model("single", MODEL)
    save_model("model", MODEL, shards=2)
    os.mkdir("out")
    quantwire("quantize single out --scheme w4a16")
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    assert "--force" in quantwire(*W8A8, code=3)
    assert contents("out") == before
    quantwire(*W8A8, "--force")
    assert_same(load_model("out"), by_the_layout(MODEL, "w8a8"))
    assert Path("out/notes.txt").read_text() == "mine"


def test_files_that_the_input_links_to_are_not_replaced(quantwire):
    save_model("out", MODEL)
    os.mkdir("model")
    for name in os.listdir("out"):
        os.symlink(f"../out/{name}", f"model/{name}")
    assert "is an input too" in quantwire(*W8A8, "--force", code=2)


def test_a_write_that_fails_leaves_no_folder_and_spares_an_earlier_one(quantwire, server):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    save_model("model", MODEL)
    remote = (*W8A8, "--server", server.address, "--force")
    assert "File too large" in quantwire(*remote, code=1, preexec_fn=limit)
    quantwire(*W8A8)
    before = contents("out")
    process = quantwire.start(*remote, preexec_fn=limit)
    process.communicate()
    assert process.returncode == 1
    assert contents("out") == before


@pytest.mark.parametrize("fault", ["interrupt", "lost server"])
def test_a_job_that_is_cut_short_leaves_no_folder(quantwire, start_server, fault):
    save_model("model", MODEL)
    server = start_server()
    server.process.send_signal(signal.SIGSTOP)
    flags = "--server", server.unix_address, "--retries", "0"
    process = quantwire.start_and_await(*W8A8, *flags, writing="out/.quantwire-*", size=5000)
    if fault == "interrupt":
        process.send_signal(signal.SIGINT)
        process.wait()
    server.process.kill()
    process.communicate()
    assert process.returncode == (-signal.SIGINT if fault == "interrupt" else 4)
    assert set(quantwire.files()) == {"model"}
