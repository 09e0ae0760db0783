"""Checkpoints beside llm-compressor's, and the way back beside that of compressed-tensors."""

import json
from importlib.metadata import version

import pytest
import torch
from compressed_tensors.entrypoints.convert import (
    CompressedTensorsDequantizer,
    FP8BlockDequantizer,
    convert_checkpoint,
)
from compressed_tensors.quantization import preset_name_to_scheme
from llmcompressor import model_free_ptq
from safetensors.torch import load_file, save_file
from small_models import SCHEMES, assert_same, make, tensors_in

IGNORE = ["lm_head", r"re:.*(embed_tokens|\.gate)$"]
# SmolLM2's rows of 576 rule out the usual 128.
BLOCK_SIZES = {"w8a16": 64, "w4a16": 64, "w4a16_asym": 64}


class Dequantizer(CompressedTensorsDequantizer):
    def process(self, tensors):
        """It crops the tiles at the edges to a view, which it then cannot save."""
        return {name: x.contiguous() for name, x in super().process(tensors).items()}


def save(folder, shards, **config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    homes = {}
    for number, tensors in enumerate(shards):
        save_file(tensors, folder / f"model-{number}.safetensors")
        homes |= dict.fromkeys(tensors, f"model-{number}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return folder


def settings(folder, scheme):
    config = json.loads((folder / "config.json").read_text())
    layout = config["quantization_config"]
    del layout["ignore"]
    if scheme in ("fp8_dynamic", "w8a8", "w4a16"):
        layout["config_groups"] = list(layout["config_groups"].values())
    return config


@pytest.fixture
def compare(quantwire, tmp_path):
    """Quantizes with both programs, and takes llm-compressor's output back with both. Returns the
    bytes of the quantized tensors."""

    def run(model, scheme, block_size=None, back=(torch.bfloat16,)):
        ours, theirs, preset = tmp_path / "ours", tmp_path / "theirs", scheme.upper()
        flags = [f"--block-size={block_size}"] if block_size else []
        quantwire("quantize", model, ours, "--scheme", preset, *flags)
        if block_size:
            preset = preset_name_to_scheme(preset, ["Linear"])
            preset.weights.group_size = block_size
        model_free_ptq(model, theirs, scheme=preset, ignore=IGNORE)
        assert settings(ours, scheme) == settings(theirs, scheme)
        expected = tensors_in(theirs)
        assert_same(tensors_in(ours), expected)
        for dtype in back:
            found, plain = tmp_path / f"our {dtype}", tmp_path / f"their {dtype}"
            quantwire("dequantize", theirs, found, "--to", str(dtype).removeprefix("torch."))
            # It would take a norm for a linear layer, and look for its scale.
            dequantizer = Dequantizer(theirs, ["re:.*norm$"], dtype)
            convert_checkpoint(theirs, plain, dequantizer)
            assert_same(tensors_in(found), tensors_in(plain))
        return sum(x.nbytes for x in expected.values())

    return run


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_real_models_tensors_are_equal(compare, download, scheme, say):
    size = compare(download("HuggingFaceTB/SmolLM2-135M-Instruct"), scheme, BLOCK_SIZES.get(scheme))
    say(f"{scheme}: {size:,} bytes equal to llmcompressor {version('llmcompressor')}")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_so_are_zeros_subnormals_and_ties_of_each_float_type(compare, tmp_path, scheme):
    torch.manual_seed(0)
    tensors = {}
    for dtype in torch.bfloat16, torch.float16, torch.float32:
        limits = torch.finfo(dtype)
        sizes = torch.tensor([limits.tiny * limits.eps, limits.max / 16], dtype=torch.float64)
        sizes = torch.logspace(*sizes.log10(), 1027, dtype=torch.float64)[:, None]
        x = (torch.randn(1027, 256) * sizes).to(dtype)
        x[0], x[1], x[500, :128], x[501, 0] = 0, -0.0, 0, -0.0
        x[502], x[503] = x[502].abs(), -x[503].abs()
        # With each scheme's divisor as the largest value, the scale is 1 and halves are ties.
        for row, largest in enumerate([448, 127.5, 7.5, 6], 504):
            x[row] = (torch.randint(-1024, 1024, (256,)) / 4).fmod(largest)
            x[row, ::16] = largest
        # One scale for a whole tensor would leave nothing of most of those rows.
        # compressed-tensors cannot unpack the zero points of 8 rows or fewer.
        parts = {
            "all": x,
            "low": x[:64],
            "middle": x[480:544],
            "ties": x[496:512],
            "zeros": x[:2].repeat(8, 1),
        }
        tensors |= {
            f"{str(dtype)[6:]}.{n}.o_proj.weight": part.clone() for n, part in parts.items()
        }
    back = torch.bfloat16, torch.float16, torch.float32
    assert compare(save(tmp_path / "model", [tensors]), scheme, back=back)


def test_nvfp4s_second_scale_is_shared_by_each_fused_set_across_shards(compare, tmp_path):
    from llmcompressor.observers.fused_mappings import FUSED_MODULE_MAPPINGS

    torch.manual_seed(0)
    layers = [
        f"layers.{number}.{len(names)}.{name}"
        for number, row in enumerate(FUSED_MODULE_MAPPINGS)
        for names in {row.names[:-1], row.names, row.names + row.optional_names}
        for name in names
    ]
    weights = [
        (f"{name}.weight", (torch.randn(4, 32) * torch.rand(1)).bfloat16()) for name in layers
    ]
    assert compare(save(tmp_path / "model", [dict(weights[n::3]) for n in range(3)]), "nvfp4a16")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_stacked_experts_become_the_same_layers(compare, tmp_path, scheme):
    make("qwen3_moe").save_pretrained(tmp_path / "model", save_original_format=False)
    assert any(x.ndim == 3 for x in tensors_in(tmp_path / "model").values())
    assert compare(tmp_path / "model", scheme, back=())


def test_block_fp8_comes_back_as_in_compressed_tensors(quantwire, tmp_path):
    torch.manual_seed(0)
    codes, scales = {}, {"norm.weight": torch.rand(8)}
    for name, shape in {"kv_a_proj": (576, 256), "o_proj": (130, 300), "q_proj": (5, 7)}.items():
        codes[f"{name}.weight"] = (torch.randn(shape) * 80).to(torch.float8_e4m3fn)
        scales[f"{name}.weight_scale_inv"] = torch.rand([-(-n // 128) for n in shape]) / 100
    published = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
    model = save(tmp_path / "model", [codes, scales], quantization_config=published)
    quantwire("dequantize", model, tmp_path / "ours", "--to", "bfloat16")
    expected = FP8BlockDequantizer.from_pretrained(model).process(codes | scales)
    assert_same(tensors_in(tmp_path / "ours"), {k: x.contiguous() for k, x in expected.items()})


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2fnuz", "mxfp4", "uint16", "q4_1"])
def test_pytorch_opens_a_quantized_file(quantwire, tmp_path, dtype):
    source, out = tmp_path / "w.safetensors", tmp_path / "q.safetensors"
    save_file({"x": torch.randn(3, 32).bfloat16(), "ids": torch.arange(3)}, source)
    quantwire("quantize", source, out, "--to", dtype)
    assert load_file(out)["ids"].tolist() == [0, 1, 2]
