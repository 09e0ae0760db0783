"""Commands that read a quantized checkpoint, and those that cast or measure a model's folder."""

import json
import os
import shutil

import numpy as np
import pytest
from checkpoint_layout import (
    BFLOAT16,
    FLOAT8,
    SCHEMES,
    by_the_layout,
    config,
    contents,
    dequantized,
    exact_values,
    spread,
)
from tensor_files import assert_same, llama, load_model, save_model

MODEL = llama(layers=1)
UP = "model.layers.0.mlp.up_proj.weight"
BLOCK_FP8 = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}


def quantize(quantwire, scheme, tensors=MODEL):
    save_model("model", tensors, shards=2, dtype=tensors[UP].dtype.name)
    quantwire.warnings(f"quantize model q --scheme {scheme}")


def resave(tensors, **settings):
    """Puts these in the place of the tensors of q, and updates its quantization_config."""
    old = config("q")
    shutil.rmtree("q")
    old["quantization_config"] |= settings
    save_model("q", tensors, **old)


def block_fp8(shapes):
    """Tensors as DeepSeek publishes them, and their values."""
    rng, stored, values = np.random.default_rng(0), {}, {}
    for name, shape in shapes.items():
        stored[name] = rng.normal(0, 100, shape).clip(-448, 448).astype(FLOAT8)
        tiles = (*shape[:-2], *(-(-length // 128) for length in shape[-2:]))
        scales = stored[f"{name}_scale_inv"] = np.float32(rng.uniform(1e-4, 1e-3, tiles))
        each = [spread(s, (128, 128), shape[-2:]) for s in scales.reshape(-1, *tiles[-2:])]
        values[name] = np.float32(stored[name]) * np.reshape(each, shape)
    # Every scale is in another shard than its codes.
    return dict(sorted(stored.items(), key=lambda item: item[0].endswith("_inv"))), values


@pytest.mark.parametrize(
    ("own", "to"), [(BFLOAT16, "bfloat16"), (np.float16, "bfloat16"), (np.float32, "float16")]
)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_comes_back_with_the_values_of_compressed_tensors(quantwire, scheme, own, to):
    tensors = llama(layers=1, dtype=own) | {"a.o_proj.weight": llama(256, dtype=own)[UP][:131]}
    quantize(quantwire, scheme, tensors)
    quantwire(f"dequantize q out --to {to}")
    assert_same(load_model("out"), dequantized(tensors, scheme, np.dtype(to)))
    assert config() == {"model_type": "llama", "dtype": to}
    assert contents("out")["tokenizer.json"] == contents("model")["tokenizer.json"]


def test_the_type_is_the_models_own_unless_given(quantwire):
    quantize(quantwire, "w8a8", llama(layers=1, dtype=np.float16))
    quantwire("dequantize q out")
    assert load_model("out")[UP].dtype == np.float16


def test_block_fp8_comes_back_with_its_edge_tiles(quantwire, server):
    stored, values = block_fp8({UP: (300, 200), "mlp.experts.down_proj": (3, 130, 129)})
    plain = {"mlp.gate.e_score_correction_bias": np.float32([1 / 3])}
    extra = {UP.replace("weight", "input_scale"): np.float32([1])}
    save_model("q", plain | stored | extra, shards=2, quantization_config=BLOCK_FP8)
    quantwire("dequantize q out --to bfloat16")
    assert_same(load_model("out"), plain | {k: x.astype(BFLOAT16) for k, x in values.items()})
    assert config() == {"model_type": "llama", "dtype": "bfloat16"}
    quantwire("dequantize", "q", "far", "--to=bfloat16", "--server", server.address)
    assert contents("far") == contents("out")


@pytest.mark.parametrize("scheme", ["w4a16_asym", "nvfp4a16", "fp8_block"])
def test_a_quantized_input_gives_what_its_bfloat16_form_does(quantwire, server, scheme):
    # The first is read in several pieces, which end inside rows and tiles.
    stored, _ = block_fp8({UP: (5500, 384), UP.replace("up", "gate"): (130, 384)})
    save_model("q", stored, shards=2, text_config={"quantization_config": BLOCK_FP8})
    quantwire("dequantize q plain --to bfloat16")
    quantwire(f"quantize plain expected --scheme {scheme}")
    quantwire(f"quantize q out --scheme {scheme}")
    quantwire(f"quantize q far --scheme {scheme} --server {server.address}")
    assert contents("out") == contents("far") == contents("expected")


def test_so_does_one_whose_values_are_rounded_twice(quantwire):
    quantize(quantwire, "w4a16_asym", llama(layers=1, dtype=np.float16))
    quantwire("dequantize q plain --to bfloat16")
    quantwire("quantize plain expected --scheme w8a8 --skip *.o_proj.weight")
    quantwire("quantize q out --scheme w8a8 --skip *.o_proj.weight")
    assert contents("out") == contents("expected")


def test_layers_of_several_schemes_are_told_apart_by_their_arrays(quantwire):
    groups, stored, expected = {}, {}, {}
    for scheme in "w8a16", "w4a16_asym", "fp8_dynamic", "nvfp4a16", "mxfp4a16":
        tensors = {f"{scheme}.o_proj.weight": MODEL[UP]}
        save_model(scheme, tensors)
        quantwire(f"quantize {scheme} q --scheme {scheme} --force")
        groups[scheme] = config("q")["quantization_config"]["config_groups"].popitem()[1]
        stored |= load_model("q")
        expected |= dequantized(tensors, scheme, BFLOAT16)
    resave(stored, config_groups=groups, format="mixed-precision")
    quantwire("dequantize q out")
    assert_same(load_model("out"), expected)


def test_one_scale_for_a_tensor_and_a_scale_of_zero_are_read(quantwire):
    weights = {"num_bits": 8, "type": "float", "strategy": "tensor"}
    settings = {"quant_method": "compressed-tensors", "format": "naive-quantized"}
    settings["config_groups"] = {"group_0": {"weights": weights}}
    codes = np.float32([[1, -2], [448, 0]]).astype(FLOAT8)
    stored = {"a.weight": codes, "a.weight_scale": np.float32([0.5]), "a.k_scale": np.float32(1)}
    stored |= {"b.weight": codes, "b.weight_scale": np.zeros((), np.float32)}
    save_model("q", stored, quantization_config=settings)
    quantwire("dequantize q out")
    found = {name: np.float32(x).tolist() for name, x in load_model("out").items()}
    assert found == {"a.weight": [[0.5, -1], [224, 0]], "b.weight": [[0, 0], [0, 0]]}


READERS = ["dequantize q out", "quantize q out --scheme w8a8", "inspect q", "compare model q"]


@pytest.mark.parametrize(
    ("scheme", "ending", "change", "words"),
    [
        ("fp8_dynamic", "_scale", None, "which is missing"),
        ("w4a16_asym", "_zero_point", None, "which is missing"),
        ("nvfp4a16", "_global_scale", None, "which is missing"),
        ("w4a16", "_packed", None, "belongs to codes that are missing"),
        (
            "fp8_block",
            "_scale",
            np.transpose,
            "has the shape [1, 2], but a weight of [256, 128] needs [2, 1]",
        ),
        ("mxfp4a16", "_scale", np.float32, "holds float32, but must hold uint8"),
        ("w8a16", "_shape", np.flip, "says [128, 256], but the packed codes are of [256, 128]"),
    ],
)
def test_an_array_that_is_missing_or_does_not_fit_is_named(
    quantwire, scheme, ending, change, words
):
    quantize(quantwire, scheme)
    tensors = load_model("q")
    array = tensors.pop(UP + ending)
    resave(tensors | ({UP + ending: change(array)} if change else {}))
    for command in READERS:
        error = quantwire(command, code=2)
        assert words in error
        assert UP + ending * (ending != "_packed") in error


def group(**weights):
    usual = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128}
    return {"config_groups": {"group_0": {"weights": usual | weights}}}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quant_method": "gptq"}, 'by "gptq"'),
        ({"quant_method": "awq"}, 'by "awq"'),
        ({"quant_method": "fp8"}, 'by "fp8" with no weight_block_size'),
        ({"quant_method": None, "load_in_8bit": True}, 'by "bitsandbytes"'),
        ({"transform_config": {"config_groups": {}}}, "with a transform_config"),
        ({"sparsity_config": {"format": "sparse-24-bitmask"}}, '"sparse-24-bitmask"'),
        (group(num_bits=3), 'to int3 by "group"'),
        (group(group_size="128"), 'to int4 by "group"'),
        (group() | {"format": "marlin-24"}, '"marlin-24"'),
    ],
)
def test_any_other_quantization_is_refused_by_name(quantwire, settings, words):
    quantize(quantwire, "w4a16")
    resave(load_model("q"), **settings)
    for command in "dequantize q out", "quantize q out --scheme w8a8", "cast q out --to float16":
        assert words in quantwire(command, code=2)
    unread, raw = quantwire.warnings("inspect q")
    assert words in unread
    assert "raw numbers" in raw


def test_columns_in_another_order_are_refused(quantwire):
    quantize(quantwire, "w4a16")
    resave(load_model("q") | {f"{UP}_g_idx": np.zeros(128, np.int32)})
    assert "weight_g_idx" in quantwire("dequantize q out", code=2)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_inspect_shows_the_values_that_the_codes_stand_for(quantwire, scheme):
    quantize(quantwire, scheme)
    shown = {t["name"]: t for t in json.loads(quantwire("inspect q --json"))["tensors"]}
    assert shown.keys() == MODEL.keys()
    for name, x in exact_values(MODEL, scheme).items():
        assert [shown[name][key] for key in ("shape", "min", "max")] == [
            [*x.shape],
            x.min(),
            x.max(),
        ]


def test_cast_converts_a_folder_and_its_config(quantwire):
    tensors = MODEL | {"ids": np.arange(3), "huge": np.float32([1e6])}
    save_model("model", tensors, shards=2, torch_dtype="bfloat16", part={"dtype": "bfloat16"})
    (warning,) = quantwire.warnings("cast model out --to float16 --skip lm_head.*")
    assert '"huge"' in warning
    halves = {name: np.float16(np.float32(x)) for name, x in MODEL.items() if "lm_head" not in name}
    assert_same(load_model("out"), tensors | halves | {"huge": np.float16([np.inf])})
    assert config() == {
        "model_type": "llama",
        "torch_dtype": "float16",
        "part": {"dtype": "float16"},
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("cast q out --to float16", "use dequantize"),
        ("cast model out --to fp8", "becomes bfloat16, float16 or float32"),
        ("dequantize model out", "has no quantized layer"),
        ("dequantize q out --scale 2", "--scale does not go with a model's folder"),
        ("dequantize q out --skip lm_head.weight", "--skip does not go with"),
        ("dequantize q", "OUT is required"),
        ("cast q/model.safetensors --to float16 --dry-run", "--dry-run goes only with"),
        ("compare model --scheme w8a8,w4a61", "did you mean w4a16?"),
        ("compare model --scheme w8a8 --to int8", "--to does not go with"),
        ("compare model q --scheme w8a8", "--scheme does not go with"),
        ("compare model --scheme Q4_K_M", "for GGUF, quantize with each scheme"),
        ("quantize model out.gguf --scheme w8a8", "would be a folder"),
        ("quantize q/model.safetensors o.gguf --to Q4_K_M", "but a --scheme for GGUF"),
    ],
)
def test_a_bad_argument_is_named(quantwire, arguments, words):
    quantize(quantwire, "w8a8")
    assert words in quantwire(arguments, code=2)


@pytest.mark.parametrize(
    "command",
    ["quantize {} o --scheme w8a8", "dequantize {} o", "inspect {}", "compare {} --scheme w8a8"],
)
def test_a_name_on_hugging_face_gets_the_command_that_fetches_it(quantwire, command):
    name = "Qwen/Qwen2.5-0.5B"
    assert f"`hf download {name}`" in quantwire(command.format(name), code=2)
    assert "hf download" not in quantwire(command.format("lost/w.safetensors"), code=2)


@pytest.mark.parametrize(
    "command",
    ["quantize model {} --scheme nvfp4a16", "dequantize q {}", "cast model {} --to float32"],
)
def test_a_dry_run_tells_each_tensors_fate_and_the_size(quantwire, command):
    quantize(quantwire, "w4a16_asym")
    planned = json.loads(quantwire(command.format("out --dry-run --json")))
    lines = [line.split() for line in quantwire(command.format("--dry-run")).splitlines()]
    assert {line[0] for line in lines[1:-1]} == MODEL.keys()
    assert sorted(os.listdir()) == ["model", "q"]
    done = json.loads(quantwire(command.format("out --json")))
    assert planned["output_bytes"] == sum(x.nbytes for x in load_model("out").values())
    assert planned["left_alone"] == done["left_alone"]
    for key in "name", "dtype", "shape":
        assert [t[key] for t in planned["tensors"]] == [t[key] for t in done["tensors"]]


def assert_measured(entry, scheme):
    def sqnr(names):
        x, y = (np.concatenate([np.float64(t[n]).ravel() for n in names]) for t in (MODEL, values))
        return pytest.approx(10 * np.log10((x**2).sum() / ((x - y) ** 2).sum()), abs=1e-3)

    values = exact_values(MODEL, scheme)
    assert entry["bytes"] == sum(x.nbytes for x in by_the_layout(MODEL, scheme).values())
    assert entry["sqnr"] == sqnr(values)
    listed = {t["name"]: t["sqnr"] for t in entry["tensors"]}
    assert listed == {name: sqnr([name]) if name in values else None for name in MODEL}


def test_compare_ranks_schemes(quantwire):
    save_model("model", MODEL)
    ranked = json.loads(quantwire(f"compare model --json --scheme {','.join(SCHEMES)}"))[
        "encodings"
    ]
    names = [entry["flags"].removeprefix("--scheme ") for entry in ranked]
    assert sorted(names) == sorted(SCHEMES)
    assert [entry["bytes"] for entry in ranked] == sorted(entry["bytes"] for entry in ranked)
    for entry, scheme in zip(ranked, names, strict=True):
        assert_measured(entry, scheme)
    shown = quantwire("compare model --scheme W8A8,w4a16 --block-size 64")
    assert shown.index("--scheme w4a16 --block-size 64") < shown.index("--scheme w8a8 ")


@pytest.mark.parametrize("scheme", ["w4a16_asym", "nvfp4a16", "fp8_block"])
def test_compare_measures_a_result_against_its_original(quantwire, scheme):
    quantize(quantwire, scheme)
    (entry,) = json.loads(quantwire("compare model q --json"))["encodings"]
    assert_measured(entry, scheme)


def test_it_measures_files_too_and_names_what_differs(quantwire):
    np.save("x.npy", np.float32([3, 4, 1e5]))
    quantwire("quantize x.npy q.npy --to int8 --scale 1000")
    (entry,) = json.loads(quantwire("compare x.npy q.npy --json"))["encodings"]
    assert entry["sqnr"] == pytest.approx(10 * np.log10((1e10 + 25) / 25))
    assert entry["clipped"] is None
    assert "name the original first" in quantwire("compare q.npy x.npy", code=2)
    np.save("y.npy", np.float16([3, 4, np.inf]))
    assert "became NaN or infinite" in quantwire.warnings("compare x.npy y.npy")[0]
    np.save("y.npy", np.float16([3, 4]))
    assert "has the shape [2], but" in quantwire("compare x.npy y.npy", code=2)
    save_model("model", llama())
    save_model("other", MODEL)
    assert 'other lacks tensor "model.layers.1.' in quantwire("compare model other", code=2)
    assert "the original lacks it" in quantwire.warnings("compare other model")[0]
