"""What the command says of how transformers will take its output. ./dev checkpoints tries it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from checkpoint_layout import SCHEMES, config
from tensor_files import llama, save_model

MODEL = llama(layers=1)
MATRIX = np.ones((8, 32), "f4")
DEQUANTIZED = "quantization_config=transformers.CompressedTensorsConfig(dequantize=True)"


@pytest.mark.parametrize(
    ("settings", "scheme", "words"),
    [
        ({"model_type": "novel"}, "w8a8", '"novel" was never tried'),
        ({"model_type": None}, "w8a8", '"" was never tried'),
        (
            {"model_type": "llava", "text_config": {"model_type": "novel"}},
            "w8a8",
            '"llava" around "novel" was never tried',
        ),
        (
            {"model_type": "mixtral"},
            "w8a8",
            "is known to fail in transformers 5.21 as w8a8; it was",
        ),
        (
            {"model_type": "whisper", "architectures": ["WhisperModel"]},
            "w8a8",
            f'transformers.WhisperModel.from_pretrained("out", {DEQUANTIZED})',
        ),
        (
            {"torch_dtype": "float16", "architectures": ["print(1)"]},
            "mxfp4a16",
            'transformers.AutoModel.from_pretrained("out", dtype="bfloat16")',
        ),
    ],
)
def test_what_was_not_seen_to_run_as_usual_gets_a_warning(quantwire, settings, scheme, words):
    save_model("model", MODEL, **settings)
    (warning,) = quantwire.warnings(f"quantize model out --scheme {scheme}")
    assert words in warning


def test_so_do_rows_that_fp8_block_does_not_divide(quantwire):
    save_model("model", llama(width=192))
    (warning,) = quantwire.warnings("quantize model out --scheme fp8_block")
    assert "has rows of 192, so transformers fails" in warning


def test_the_manuals_table_is_what_the_command_says(quantwire):
    manual = (Path(__file__).parents[2] / "docs/checkpoints.md").read_text()
    table = manual.split("| `model_type` | as usual |")[1].split("\n\n")[0].splitlines()[2:]
    save_model("model", {"a.o_proj.weight": MODEL["lm_head.weight"]})
    for row in table:
        types, usual, dequantized = row.split("|")[1:4]
        for model_type in re.findall("`(.*?)`", types):
            Path("model/config.json").write_text(json.dumps({"model_type": model_type}))
            out = quantwire.warnings(f"compare model --scheme {','.join(SCHEMES)}")
            said = {warning.split(",")[0].removeprefix("with "): warning for warning in out}
            for cell, schemes in [
                (usual, set(SCHEMES) - set(said)),
                (dequantized, {scheme for scheme in said if DEQUANTIZED in said[scheme]}),
            ]:
                named = set(re.findall("`(.*?)`", cell))
                assert schemes == (set(SCHEMES) - named if "all" in cell else named), model_type


def ignored(layers):
    entries = config()["quantization_config"]["ignore"]
    return [
        any(re.match(e[3:], layer) if e[:3] == "re:" else e == layer for e in entries)
        for layer in layers
    ]


def test_a_skipped_layer_is_ignored_under_the_name_that_transformers_gives_it(quantwire):
    layers = ["0.output.dense", "0.attention.output.dense", "1.output.dense", "10.output.dense"]
    save_model("model", {f"vit.encoder.layer.{n}.weight": MATRIX for n in layers}, model_type="vit")
    quantwire.warnings("quantize model out --scheme w8a8 --skip vit.encoder.layer.0.output.*")
    loaded = ["0.mlp.fc2", "0.attention.o_proj", "1.mlp.fc2", "10.mlp.fc2"]
    for prefix in "vit.layers.", "layers.":
        assert ignored(prefix + name for name in loaded) == [True, False, False, False]


def test_a_pooler_is_ignored_unless_it_is_quantized_even_where_there_is_none(quantwire):
    encoder = {"bert.encoder.layer.0.output.dense.weight": MATRIX}
    poolers = ["pooler.dense", "bert.pooler.dense"]
    save_model("bare", encoder, model_type="bert")
    quantwire("quantize bare out --scheme w8a8")
    assert ignored(poolers) == [True, True]
    save_model("model", encoder | {"bert.pooler.dense.weight": MATRIX}, model_type="bert")
    quantwire.warnings("quantize model out --scheme w8a8 --include * --force")
    assert ignored(poolers) == [False, False]


@pytest.mark.parametrize(
    ("model_type", "layer", "words"),
    [
        ("swin", "blocks.0.output.dense", "renames the layers of this model_type"),
        ("mixtral", "moe.experts.0.w2", "looks for packed codes in every expert"),
    ],
)
def test_a_skip_that_would_load_wrongly_is_refused(quantwire, model_type, layer, words):
    save_model("model", MODEL | {f"{layer}.weight": MATRIX}, model_type=model_type)
    for flag in f"--skip {layer}.weight", "--include model.*":
        error = quantwire(f"quantize model out --scheme w8a16 {flag}", code=2)
        assert layer in error
        assert words in error
    quantwire.warnings("quantize model out --scheme w8a8 --skip lm_head.weight")


def test_in_float8_a_layers_experts_may_be_skipped_but_only_together(quantwire):
    experts = {f"moe.experts.{n}.w2.weight": MATRIX for n in range(2)}
    save_model("model", MODEL | experts, model_type="mixtral")
    command = "quantize model out --scheme fp8_dynamic --skip"
    assert "merges it with the other experts" in quantwire(f"{command} moe.experts.1.*", code=2)
    quantwire(f"{command} moe.*")
    error = quantwire("quantize model int8 --scheme w8a8 --skip moe.*", code=2)
    assert "looks for packed codes in every expert" in error
