"""Experts that are stacked in one tensor. ./dev checkpoints runs a model of each layout."""

import json

import numpy as np
import pytest
from checkpoint_layout import BFLOAT16, by_the_layout, dequantized
from tensor_files import assert_same, load_model, save_model

MODULE = "model.layers.0.mlp.experts"
GATE_UP, DOWN = f"{MODULE}.gate_up_proj", f"{MODULE}.down_proj"
W8A8 = "quantize model out --scheme w8a8"


def split_experts(hidden=96, inner=32, count=3, biases=False):
    rng = np.random.default_rng(0)
    shapes = {"gate": (inner, hidden), "up": (inner, hidden), "down": (hidden, inner)}
    return {
        f"{MODULE}.{n}.{layer}_proj.{part}": rng.normal(0, 0.02, size).astype(BFLOAT16)
        for n in range(count)
        for layer, shape in shapes.items()
        for part, size in [("weight", shape), ("bias", shape[0])][: 1 + biases]
    }


def stacked(layers, transposed=False, interleaved=False):
    tensors = {}
    for part, ending in ("weight", ""), ("bias", "_bias"):
        gate, up, down = (
            np.array([x for name, x in layers.items() if name.endswith(f"{layer}_proj.{part}")])
            for layer in ("gate", "up", "down")
        )
        if len(gate):
            both = np.stack([gate, up], 2 if interleaved else 1)
            both = both.reshape(len(gate), -1, *gate.shape[2:])
            for name, x in (GATE_UP, both), (DOWN, down):
                tensors[name + ending] = x.swapaxes(1, -1) if transposed else x
    return tensors


@pytest.mark.parametrize(
    ("model_type", "given", "back"),
    [
        ("qwen3_moe", {}, None),
        ("gemma4", {}, {}),
        ("qwen3_vl_moe", {}, {}),
        ("qwen3_vl_moe", {"transposed": True}, {}),
        ("llama4", {"transposed": True}, {"transposed": True}),
        ("gpt_oss", *[{"transposed": True, "interleaved": True}] * 2),
    ],
)
@pytest.mark.parametrize("hidden", [96, 64, 32])
def test_stacks_become_layers_and_come_back_as_loaders_need(
    quantwire, model_type, given, back, hidden
):
    layers = split_experts(hidden, biases=model_type == "gpt_oss")
    save_model("model", stacked(layers, **given), shards=2, model_type=model_type)
    quantwire.warnings("quantize model out --scheme nvfp4a16")
    assert_same(load_model("out"), by_the_layout(layers, "nvfp4a16"))
    quantwire("dequantize out plain")
    values = dequantized(layers, "nvfp4a16", BFLOAT16)
    assert_same(load_model("plain"), values if back is None else stacked(values, **back))
    (entry,) = json.loads(quantwire("compare model out --json"))["encodings"]
    assert 18 < entry["sqnr"] < 23


def test_experts_that_are_read_in_several_pieces(quantwire):
    layers, order = split_experts(1700, 1300, count=1), {"transposed": True, "interleaved": True}
    save_model("model", stacked(layers, **order), model_type="gpt_oss")
    quantwire.warnings(W8A8)
    assert_same(load_model("out"), by_the_layout(layers, "w8a8"))
    quantwire("dequantize out plain")
    assert_same(load_model("plain"), stacked(dequantized(layers, "w8a8", BFLOAT16), **order))


@pytest.mark.parametrize(
    ("model_type", "change", "words"),
    [
        ("dbrx", {}, "in one tensor, in an order that is not known for this model_type"),
        ("llama4", {}, "is not how this model_type stacks experts"),
        ("gemma4", {DOWN: np.ones((2, 96, 32), "f4")}, "is not how this model_type stacks"),
        ("gemma4", {f"{DOWN}_bias": np.ones((3, 5), "f4")}, "is not how this model_type stacks"),
        ("gemma4", {f"{MODULE}.1.up_proj.weight": np.ones((2, 2), "f4")}, "by itself too"),
        ("gemma4", {DOWN: np.ones((4097, 1, 1), "f4")}, "past the limit of 4096"),
    ],
)
def test_other_stacks_are_refused(quantwire, model_type, change, words):
    save_model("model", stacked(split_experts()) | change, model_type=model_type)
    assert words in quantwire(W8A8, code=2)


@pytest.mark.parametrize(("model_type", "transposed"), [("qwen3_moe", False), ("llama4", True)])
def test_skipped_stacks_stay_as_the_loader_takes_them(quantwire, model_type, transposed):
    layers, other = split_experts(), {"a.o_proj.weight": np.ones((2, 8), "f4")}
    stacks = stacked(layers, transposed)
    save_model("model", stacks | other, model_type=model_type)
    quantwire.warnings(f"{W8A8} --skip *.experts.*")
    assert_same(
        load_model("out"), (layers if transposed else stacks) | by_the_layout(other, "w8a8")
    )


@pytest.mark.parametrize("model_type", ["qwen3_vl_moe", "gpt_oss", "llama4"])
def test_so_do_the_skipped_experts_of_a_quantized_input(quantwire, model_type):
    oss = model_type == "gpt_oss"
    first = stacked(split_experts(biases=oss), transposed=True, interleaved=oss)
    second = {name.replace("layers.0", "layers.1"): x for name, x in first.items()}
    save_model("model", first | second, shards=2, model_type=model_type)
    quantwire.warnings(W8A8)
    quantwire("dequantize out plain")
    quantwire.warnings(f"quantize plain expected --scheme fp8_dynamic --skip {MODULE}.*")
    assert (GATE_UP in load_model("expected")) == (model_type != "llama4")
    quantwire.warnings(f"quantize out again --scheme fp8_dynamic --skip {MODULE}.*.weight")
    assert_same(load_model("again"), load_model("expected"))
