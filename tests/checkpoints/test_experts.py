"""Runs each kind of stacked experts from the layers that the command splits it into."""

import pytest
import torch
from compressed_tensors.entrypoints.convert import CompressedTensorsDequantizer, convert_checkpoint
from small_models import distance, make, model_types_in, tensors_in, use
from torch.nn.functional import linear


def run_from_layers(stack, layers):
    """Gives a module of stacked experts a forward pass that uses only the layers."""

    def expert(number, x):
        def apply(name, x):
            return linear(x, layers[f"{number}.{name}.weight"], layers.get(f"{number}.{name}.bias"))

        gate, up = apply("gate_proj", x), apply("up_proj", x)
        if hasattr(stack, "act_fn"):
            return apply("down_proj", stack.act_fn(gate) * up)
        gate, up = gate.clamp(max=stack.limit), up.clamp(-stack.limit, stack.limit)
        return apply("down_proj", (up + 1) * gate * torch.sigmoid(gate * stack.alpha))

    def forward(x, chosen=None, weights=None):
        count = len(stack.down_proj)
        # Llama 4 gives each expert its own copy of the tokens.
        if chosen is None:
            return torch.cat([expert(n, part) for n, part in enumerate(x.chunk(count))])
        shares = (((chosen == n) * weights).sum(-1, keepdim=True) for n in range(count))
        return sum(share * expert(n, x) for n, share in enumerate(shares))

    stack.forward = forward


@pytest.mark.parametrize(
    ("model_type", "transposed"),
    [(name, False) for name in model_types_in("experts.cc", "kStackings")]
    + [("qwen3_vl_moe", True)],
)
def test_split_experts_answer_as_their_stacks_do(quantwire, tmp_path, model_type, transposed):
    model = make(model_type, torch.float32)
    stacks = {name: x for name, x in model.named_modules() if name.endswith(".experts")}
    # So that the experts decide the answer, and the gate is far from linear.
    for stack in stacks.values():
        stack.gate_up_proj.data *= 5
    expected, tensors = use(model), {name: x.clone() for name, x in model.state_dict().items()}
    if transposed:
        tensors = {k: x.mT.contiguous() if ".experts." in k else x for k, x in tensors.items()}
    source, out, plain = (tmp_path / name for name in ("model", "out", "plain"))
    model.save_pretrained(source, state_dict=tensors, save_original_format=False)
    quantwire("quantize", source, out, "--scheme", "w8a16")
    convert_checkpoint(out, plain, CompressedTensorsDequantizer(out, dtype=torch.float32))

    def error(layers):
        for name, stack in stacks.items():
            run_from_layers(stack, {k.removeprefix(f"{name}."): x for k, x in layers.items()})
        return distance(use(model), expected)

    split = tensors_in(plain)
    swapped = {k.replace("gate_proj", "up_proj"): x for k, x in split.items() if "gate_proj" in k}
    swapped |= {k.replace("up_proj", "gate_proj"): x for k, x in split.items() if "up_proj" in k}
    assert 0 < error(split) < 0.08 < error(split | swapped)
