"""What vLLM and SGLang will make of a checkpoint: its side parts, fused layers and `ignore`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from tensor_files import llama, load_model, save_model

W8A8 = ("quantize", "model", "out", "--scheme", "w8a8")
MATRIX = np.ones((8, 32), "f4")
LANGUAGE = [f"model.layers.0.self_attn.{part}_proj" for part in "qkvo"]
# How each loader reads an entry that is no regular expression.
LOADERS = {
    "transformers and vLLM": lambda entry, layer: entry == layer,
    "SGLang 1.0": lambda entry, layer: f".{layer}".endswith(f".{entry}"),
    "SGLang 0.5.9": lambda entry, layer: entry.lower() in layer.lower(),
}


def save_layers(layers, others=None, **config):
    save_model("model", {f"{name}.weight": MATRIX for name in layers} | (others or {}), **config)


def quantized_layers():
    return {name[: -len(".weight_scale")] for name in load_model("out") if name.endswith("_scale")}


def assert_ignored(plain, quantized):
    entries = json.loads(Path("out/config.json").read_text())["quantization_config"]["ignore"]
    for loader, matches in LOADERS.items():
        ignored = {
            layer
            for layer in [*plain, *quantized]
            for entry in entries
            if (re.match(entry[3:], layer) if entry[:3] == "re:" else matches(entry, layer))
        }
        assert ignored == set(plain), loader


@pytest.mark.parametrize(
    ("layer", "what", "in_an_engine"),
    [
        ("vision_tower.layers.0.q_proj", "a vision tower", "model.vision_tower.layers.0.qkv_proj"),
        ("model.visual.blocks.0.attn.qkv", "a vision tower", "visual.blocks.0.attn.qkv_proj"),
        ("model.vision_model.a.mystery", "a vision tower", "vision_model.a.mystery"),
        ("vpm.encoder.layers.0.mlp.fc1", "a vision tower", "vpm.encoder.layers.0.mlp.fc1"),
        ("thinker.audio_tower.layers.0.fc1", "an audio tower", "audio_tower.layers.0.fc1"),
        ("multi_modal_projector.linear_1", "a projector", "model.multi_modal_projector.linear_1"),
        ("mlp1.1", "a projector", "mlp1.1"),
        ("patch_merger.merging_layer", "a merger", "a.patch_merger.merging_layer"),
        ("bert.pooler.dense", "a pooler", "model.pooler.dense"),
        ("mtp.layers.0.self_attn.o_proj", "a multi-token prediction layer", "model.mtp.fc"),
        ("model.layers.2.eh_proj", "a multi-token prediction layer", "model.decoder.mlp.experts"),
    ],
)
def test_a_side_part_is_left_alone(quantwire, layer, what, in_an_engine):
    language = [*LANGUAGE, "model.layers.1.mlp.experts.2.down_proj"]
    save_layers([*language, layer], num_hidden_layers=2, num_nextn_predict_layers=1)
    left_alone = json.loads(quantwire(*W8A8, "--json"))["left_alone"]
    assert left_alone == [{"name": f"{layer}.weight", "reason": f"is in {what}"}]
    assert quantized_layers() == set(language)
    assert_ignored([layer, in_an_engine], [*language, "model.layers.0.self_attn.qkv_proj"])


def test_a_model_that_is_only_a_tower_is_quantized(quantwire):
    layers = ["vision_model.encoder.layers.0.mlp.fc1", "visual_projection"]
    save_layers(layers)
    quantwire(*W8A8)
    assert quantized_layers() == set(layers)
    assert_ignored([], layers)


def test_include_takes_a_side_part_with_a_warning(quantwire):
    layers = ["vision_tower.fc1", "vision_tower.fc2"]
    save_layers([*LANGUAGE, *layers])
    (warning,) = quantwire.warnings(*W8A8, "--include", "*.fc1.*", "--include", "model.*")
    assert "vision_tower, a vision tower" in warning
    assert quantized_layers() == {*LANGUAGE, layers[0]}
    assert_ignored(layers[1:], [*LANGUAGE, layers[0]])


def test_no_entry_covers_a_layer_whose_name_only_contains_it(quantwire):
    quantized = [
        "model.decoder.layers.0.fc2",
        "encoder.layer.0.output.dense",
        "mlp.shared_experts.down_proj",
        "a.mlp.gate_proj",
        "text_Model.0.fc1",
        "b.linear_1",
    ]
    skipped = ["fc2", "model.0.fc1", "b.linear", "c(1)+.fc1"]
    save_layers([*quantized, *skipped, "shared", "a.mlp.gate"])
    quantwire(*W8A8, *(f"--skip={name}.weight" for name in skipped))
    assert quantized_layers() == set(quantized)
    without_tensors = ["lm_head", "decoder", "output", "text.lm_head.decoder", "a.mlp.router"]
    assert_ignored([*skipped, "shared", "a.mlp.gate", *without_tensors], quantized)


def test_a_pattern_covers_its_layers_under_other_prefixes_but_no_fused_one(quantwire):
    save_layers([*LANGUAGE, "side.fc1", "other.qkv_proj"])
    quantwire(*W8A8, "--skip", "side.*", "--skip", "*.qkv_proj.weight")
    fused = "model.layers.0.self_attn.qkv_proj"
    assert_ignored(["side.fc1", "model.side.fc1", "other.qkv_proj"], [*LANGUAGE, fused])


@pytest.mark.parametrize(
    ("stacked", "experts"),
    [
        ("mlp.experts.gate_up_proj", "mlp.experts"),
        ("block_sparse_moe.input_linear.weight", "block_sparse_moe.experts"),
        ("moe.up_proj.weight", "moe.experts"),
    ],
)
def test_skipped_stacked_experts_are_ignored_by_the_names_engines_ask_for(
    quantwire, stacked, experts
):
    quantized = [f"model.layers.11.{experts}.0.down_proj", "model.layers.1.mlp.shared_expert.fc1"]
    save_layers(quantized, {f"model.layers.1.{stacked}": np.stack([MATRIX, MATRIX])})
    quantwire(*W8A8, "--skip", f"*.1.{stacked}")
    asked = [
        f"{prefix}.layers.1.{experts}{end}"
        for prefix in ("model", "language_model.model")
        for end in ("", ".0.gate_proj", ".0.up_proj", ".0.down_proj")
    ]
    assert_ignored(asked, [*quantized, f"model.layers.11.{experts}"])


def test_skipping_all_partners_ignores_the_fused_layer_too(quantwire):
    save_model("model", llama())
    quantwire(*W8A8, "--skip", "*.0.self_attn.[qkv]_proj.weight")
    assert_ignored(["model.layers.0.self_attn.qkv_proj"], ["model.layers.1.self_attn.qkv_proj"])


@pytest.mark.parametrize(
    ("skipped", "partners"),
    [
        ("self_attn.k_proj", ["self_attn.q_proj", "self_attn.v_proj"]),
        ("mlp.gate_proj", ["mlp.up_proj"]),
    ],
)
def test_skipping_one_of_a_fused_set_warns_once_and_names_the_rest(quantwire, skipped, partners):
    save_model("model", llama(layers=3))
    (warning,) = quantwire.warnings(*W8A8, "--skip", f"*.{skipped}.weight")
    rest = " and ".join(f"model.layers.0.{name}" for name in partners)
    assert warning.startswith(f"model.layers.0.{skipped} is left alone, but not {rest}, ")
    assert warning.endswith("(and 2 more like it)")


def test_skipping_some_experts_of_a_layer_warns(quantwire):
    save_layers([*LANGUAGE, *(f"moe.experts.{n}.w{w}" for n in (0, 1) for w in (1, 2, 3))])
    (warning,) = quantwire.warnings(*W8A8, "--skip", "moe.experts.1.w2.weight")
    assert "the rest of moe.experts" in warning
    quantwire(*W8A8, "--skip", "moe.experts.*.w?.weight", "--force")
    assert_ignored(["moe.experts.0.gate_proj"], LANGUAGE)
