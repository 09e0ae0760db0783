"""The command's checkpoints, beside llm-compressor's and in transformers."""

import json
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
import transformers
from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme
from huggingface_hub import snapshot_download
from llmcompressor import model_free_ptq
from safetensors.torch import load_file, save_file

SCHEMES = ["fp8_dynamic", "w8a8", "w4a16"]
# The model's rows of 576 rule out the usual 128.
BLOCK_SIZE = 64
TEXT = Path(__file__).parents[2] / "client/python/examples/sentences.txt"


@pytest.fixture(scope="session")
def quantwire(bin_dir):
    def run(*arguments):
        command = [bin_dir / "quantwire", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def quantize(quantwire):
    def run(model, out, scheme, *flags):
        groups = [f"--block-size={BLOCK_SIZE}"] if scheme == "w4a16" else []
        done = quantwire("quantize", model, out, "--scheme", scheme, *groups, *flags)
        assert done.returncode == 0, done.stderr
        return out

    return run


@pytest.fixture
def say(capsys):
    def print_now(line):
        with capsys.disabled():
            print(f"\n{line}")

    return print_now


@pytest.fixture(scope="session")
def smollm():
    files = ["*.json", "*.safetensors", "*.txt"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)


def layout(folder):
    config = json.loads((folder / "config.json").read_text())
    parsed = QuantizationConfig.model_validate(config.pop("quantization_config"))
    return config, parsed.format, parsed.quantization_status, list(parsed.config_groups.values())


def compare_with_llm_compressor(model, ours, scheme):
    """Returns the bytes that were compared."""
    preset = preset_name_to_scheme(scheme.upper(), ["Linear"])
    if scheme == "w4a16":
        preset.weights.group_size = BLOCK_SIZE
    theirs = ours.with_name("theirs")
    model_free_ptq(model, theirs, scheme=preset, ignore=["lm_head", "model.embed_tokens"])
    assert layout(ours) == layout(theirs)
    indexes = (json.loads((f / "model.safetensors.index.json").read_text()) for f in (ours, theirs))
    assert next(indexes) == next(indexes)
    found, expected = (load_file(folder / "model.safetensors") for folder in (ours, theirs))
    assert found.keys() == expected.keys()
    for name, x in expected.items():
        assert (found[name].dtype, found[name].shape) == (x.dtype, x.shape), name
        assert torch.equal(found[name].view(torch.uint8), x.view(torch.uint8)), name
    return sum(x.nbytes for x in expected.values())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_real_models_tensors_equal_llm_compressors(quantize, smollm, tmp_path, scheme, say):
    size = compare_with_llm_compressor(smollm, quantize(smollm, tmp_path / "ours", scheme), scheme)
    say(f"{scheme}: {size:,} bytes equal to llmcompressor {version('llmcompressor')}")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_so_do_zeros_subnormals_and_ties_of_each_float_type(quantize, tmp_path, scheme):
    torch.manual_seed(0)
    tensors = {}
    for dtype in torch.bfloat16, torch.float16, torch.float32:
        limits = torch.finfo(dtype)
        sizes = torch.tensor([limits.tiny * limits.eps, limits.max / 8], dtype=torch.float64)
        sizes = torch.logspace(*sizes.log10(), 2048, dtype=torch.float64)[:, None]
        x = (torch.randn(2048, 512) * sizes).to(dtype)
        x[0], x[1], x[1000, :64], x[1001, 0] = 0, -0.0, 0, -0.0
        # With each scheme's divisor as the largest value, the scale is 1 and halves are ties.
        for row, largest in enumerate([448, 127.5, 7.5], 1002):
            x[row] = (torch.randint(-512, 512, (512,)) / 2).fmod(largest)
            x[row, ::BLOCK_SIZE] = largest
        tensors[f"{str(dtype)[6:]}.up_proj.weight"] = x
    model = tmp_path / "model"
    model.mkdir()
    (model / "config.json").write_text("{}")
    save_file(tensors, model / "model.safetensors")
    assert compare_with_llm_compressor(model, quantize(model, tmp_path / "ours", scheme), scheme)


def load(kind, folder):
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values()), report
    return model


def perplexity(folder):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXT.read_text()).input_ids
    tokens = torch.tensor([tokens[:1024]])
    with torch.no_grad():
        return (
            load(transformers.AutoModelForCausalLM, folder)(tokens, labels=tokens).loss.exp().item()
        )


@pytest.fixture(scope="session")
def before(smollm):
    return perplexity(smollm)


@pytest.mark.parametrize(("scheme", "most"), zip(SCHEMES, [1.1, 1.2, 1.6], strict=True))
def test_a_real_model_runs_in_transformers(quantize, smollm, before, tmp_path, scheme, most, say):
    after = perplexity(quantize(smollm, tmp_path, scheme))
    say(f"{scheme}: perplexity {before:.2f} before, {after:.2f} after")
    assert after != before
    assert after < most * before


SMALL = {
    "vocab_size": 96,
    "pad_token_id": 0,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 64}
ARCHITECTURES = {
    "LlamaForCausalLM": {},
    "Qwen3ForCausalLM": {"tie_word_embeddings": True},
    "Gemma3ForCausalLM": {},
    "Phi3ForCausalLM": {},
    "OPTForCausalLM": {"ffn_dim": 192, "word_embed_proj_dim": 64},
    "GPTNeoXForCausalLM": {},
    "FalconForCausalLM": {},
    "Starcoder2ForCausalLM": {},
    "GPTBigCodeForCausalLM": {},
    "MixtralForCausalLM": {"num_local_experts": 2},
    "PhimoeForCausalLM": {"num_local_experts": 2},
    "Qwen3MoeForCausalLM": EXPERTS,
    "BertForMaskedLM": {},
    "BertForSequenceClassification": {},
    "RobertaForMaskedLM": {},
    "DistilBertForMaskedLM": {"hidden_dim": 192},
}

# transformers cannot load these, whoever writes them.
UNLOADABLE = [
    ("FalconForCausalLM", "w4a16"),
    ("GPTBigCodeForCausalLM", "w4a16"),
    ("MixtralForCausalLM", "w8a8"),
    ("PhimoeForCausalLM", "w8a8"),
    ("Qwen3MoeForCausalLM", "w8a8"),
]


def save_small(name, folder, **settings):
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**SMALL | settings)).eval()
    model.save_pretrained(folder, max_shard_size="500KB")
    return model


def relative_error(model, folder):
    tokens = torch.arange(3, 43)[None]
    with torch.no_grad():
        expected, found = model(tokens).logits, load(type(model), folder)(tokens).logits
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize(
    ("name", "scheme"), [(n, s) for n in ARCHITECTURES for s in SCHEMES if (n, s) not in UNLOADABLE]
)
def test_other_architectures_load_and_answer_as_before(quantize, tmp_path, name, scheme):
    model = save_small(name, tmp_path / "model", **ARCHITECTURES[name])
    error = relative_error(model, quantize(tmp_path / "model", tmp_path / "out", scheme))
    assert 0 < error < (0.35 if scheme == "w4a16" else 0.15)


@pytest.mark.parametrize(("name", "scheme"), UNLOADABLE)
def test_the_rest_do_not_load_from_llm_compressor_either(tmp_path, name, scheme):
    model = save_small(name, tmp_path / "model", intermediate_size=128, **ARCHITECTURES[name])
    ignore = ["lm_head", r"re:.*(embed|\.wte|\.wpe|\.ln_|\.gate$)"]
    model_free_ptq(tmp_path / "model", tmp_path / "out", scheme=scheme.upper(), ignore=ignore)
    with pytest.raises((AttributeError, RuntimeError), match=r"attribute 'weight'|conversion"):
        load(type(model), tmp_path / "out")


def test_a_vision_tower_stays_plain_and_loads_though_transformers_renames_it(quantize, tmp_path):
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**SMALL, image_size=28, patch_size=14),
        text_config=transformers.LlamaConfig(**SMALL),
        image_token_index=95,
    )
    model = transformers.LlavaForConditionalGeneration(config).eval()
    model.save_pretrained(tmp_path / "model")
    out = quantize(tmp_path / "model", tmp_path / "out", "w8a8")
    scaled = [name for name in load_file(out / "model.safetensors") if name.endswith("_scale")]
    assert len(scaled) == 14
    assert all("language_model" in name for name in scaled)
    assert 0 < relative_error(model, out) < 0.15


def test_gpt2_is_refused(quantwire, tmp_path):
    save_small("GPT2LMHeadModel", tmp_path / "model")
    done = quantwire("quantize", tmp_path / "model", tmp_path / "out", "--scheme", "w8a8")
    assert done.returncode == 2
    assert "Conv1D" in done.stderr


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2fnuz", "mxfp4", "uint16", "q4_1"])
def test_pytorch_opens_a_quantized_file(quantwire, tmp_path, dtype):
    source, out = tmp_path / "w.safetensors", tmp_path / "q.safetensors"
    save_file({"x": torch.randn(3, 32).bfloat16(), "ids": torch.arange(3)}, source)
    assert quantwire("quantize", source, out, "--to", dtype).returncode == 0
    assert load_file(out)["ids"].tolist() == [0, 1, 2]
