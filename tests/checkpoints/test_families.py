"""What the command says of each family of models, beside what transformers does with its output."""

import functools
import itertools
import json
import re
from fnmatch import fnmatch

import pytest
import sentence_transformers
import torch
import transformers
from small_models import (
    FAMILIES,
    ROOT,
    SCHEMES,
    distance,
    load,
    make,
    model_types_in,
    tensors_in,
    use,
)

TEXT = ROOT / "client/python/examples/sentences.txt"
AS_IT_LOADS = {"quantization_config": transformers.CompressedTensorsConfig(dequantize=True)}


small = functools.lru_cache(maxsize=1)(make)


def most_error(scheme):
    return 0.5 if "4" in scheme else 0.2


def follow(warning):
    """Runs the line that a warning gives."""
    modules = {"transformers": transformers, "sentence_transformers": sentence_transformers}
    return eval(warning.split("this works: ")[1], modules)


@pytest.fixture
def check(quantwire, tmp_path):
    """Quantizes a model, and finds what the command says of the output to be true."""

    def run(model, scheme, *flags):
        source, out, back = (tmp_path / name for name in ("model", scheme, f"{scheme} back"))
        if not source.exists():
            model.save_pretrained(source, max_shard_size="2MB")
        warnings = quantwire("quantize", source, out, "--scheme", scheme, "--force", *flags)
        towers = any("--include quantizes" in warning for warning in warnings)
        warnings = [warning for warning in warnings if "vLLM" not in warning]
        assert quantwire("dequantize", out, back, "--force") == []
        expected, plain = use(model), use(load(type(model), back))
        assert 0 < distance(plain, expected) < most_error(scheme), scheme

        # The plain model has the same weights, so it shows a fault that their error would hide.
        def works(**options):
            try:
                found = use(load(type(model), out, **options))
            except Exception:
                return False
            return distance(found, plain) < (0.03 if "a16" in scheme else 0.15)

        usual = works(**AS_IT_LOADS) if towers and not warnings else works()
        assert usual == (not warnings), (scheme, warnings, usual or works(**AS_IT_LOADS))
        for warning in warnings:
            if "this works: " in warning:
                assert distance(use(follow(warning)), expected) < most_error(scheme), scheme
            else:
                assert "fail" in warning
                assert not works(**AS_IT_LOADS), (scheme, "works once it is dequantized")
        if any("--skip '*.experts.*'" in warning for warning in warnings):
            run(model, scheme, "--skip=*.experts.*", *flags)

    return run


def test_every_family_in_the_table_has_a_model_here():
    assert sorted(model_types_in("families.cc", "kFamilies")) == sorted(FAMILIES)


@pytest.mark.parametrize(("model_type", "scheme"), [*itertools.product(FAMILIES, SCHEMES)])
def test_a_family_runs_as_the_command_says(check, model_type, scheme):
    check(small(model_type), scheme)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("model_type", ["llama", "bert", "qwen3_moe", "whisper"])
def test_so_it_does_in_the_other_float_types(check, model_type, dtype):
    model = make(model_type, dtype)
    for scheme in SCHEMES:
        check(model, scheme)


def test_and_with_rows_that_fp8_block_does_not_divide(check):
    check(make("llama", intermediate_size=192), "fp8_block")


@pytest.mark.parametrize("scheme", ["w8a8", "w4a16"])
@pytest.mark.parametrize("model_type", ["roberta", "vit"])
def test_an_encoder_with_no_pooler_embeds_through_automodel(
    quantwire, tmp_path, model_type, scheme
):
    source, out = tmp_path / "model", tmp_path / "out"
    small(model_type).save_pretrained(source)
    assert not any("pooler" in name for name in tensors_in(source))
    assert quantwire("quantize", source, out, "--scheme", scheme) == []
    before, after = (use(transformers.AutoModel.from_pretrained(path)) for path in (source, out))
    assert 0 < distance(after, before) < most_error(scheme)


@pytest.mark.parametrize("model_type", FAMILIES)
def test_a_skipped_layer_loads_as_it_was(check, command, tmp_path, model_type):
    """Skips the first layer of each name, in the towers too, and then all but those."""
    model = make(model_type)
    model.save_pretrained(tmp_path / "model")
    plan = ["quantize", tmp_path / "model", "--scheme=fp8_dynamic", "--dry-run", "--json"]
    names = sorted(t["name"] for t in json.loads(command(*plan, "--include=*").stdout)["tensors"])
    first = {re.sub(r"\d+\.", "", name): name for name in names[::-1] if ".experts." not in name}
    first = [f"--skip={name}" for name in sorted(first.values())[:-1]]
    others = [flag.replace("--skip", "--include") for flag in first] + [
        "--include=*.experts.*"
    ] * any(".experts." in name for name in names)
    for flags in first, others:
        done = command(*plan, *flags)
        if done.returncode == 0:
            check(model, "fp8_dynamic", *flags)
        else:
            assert "renames the layers" in done.stderr


@pytest.mark.parametrize("model_type", ["qwen3_moe", "llama4"])
def test_skipped_stacks_of_experts_load(quantwire, tmp_path, model_type):
    model = make(model_type)
    model.save_pretrained(tmp_path / "model", save_original_format=model_type != "qwen3_moe")
    quantwire(
        "quantize", tmp_path / "model", tmp_path / "out", "--scheme=w8a16", "--skip=*.experts.*"
    )
    assert 0 < distance(use(load(type(model), tmp_path / "out")), use(model)) < 0.05


@pytest.mark.parametrize("model_type", ["mixtral", "qwen3_moe"])
def test_so_do_all_the_experts_of_one_layer_in_float8(check, model_type):
    check(make(model_type), "fp8_dynamic", "--skip=*.layers.0.*")


def test_every_model_type_whose_experts_transformers_merges_is_listed():
    from transformers.conversion_mapping import get_checkpoint_conversion_mapping

    source = (ROOT / "client/models/loader_names.cc").read_text()
    listed = source.split("kMergingExperts[] =")[1].split(";")[0].replace('"', " ").split()
    for model_type in transformers.CONFIG_MAPPING:
        rules = get_checkpoint_conversion_mapping(model_type) or []
        steps = [type(step).__name__ for rule in rules for step in getattr(rule, "operations", [])]
        if "MergeModulelist" in steps:
            assert any(fnmatch(model_type, pattern) for pattern in listed), model_type


def test_gpt2_is_refused(command, tmp_path):
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=96)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    done = command("quantize", tmp_path / "model", tmp_path / "out", "--scheme", "w8a8")
    assert done.returncode == 2
    assert "Conv1D" in done.stderr


def test_a_cast_model_loads_in_its_new_type(quantwire, tmp_path):
    model = make("llava")
    model.save_pretrained(tmp_path / "model")
    quantwire("cast", tmp_path / "model", tmp_path / "out", "--to", "float16")
    assert {x.dtype for x in tensors_in(tmp_path / "out").values()} == {torch.float16}
    cast = load(type(model), tmp_path / "out")
    assert {x.dtype for x in cast.parameters()} == {torch.float16}
    assert distance(use(cast), use(model)) < 0.03


@pytest.mark.parametrize("scheme", SCHEMES)
def test_real_sentences_are_embedded_by_the_line_that_is_printed(
    quantwire, download, tmp_path, scheme
):
    source = download("sentence-transformers/all-MiniLM-L6-v2")
    sentences = TEXT.read_text().splitlines()[:4]
    (warning,) = quantwire("quantize", source, tmp_path, "--scheme", scheme)
    models = sentence_transformers.SentenceTransformer(source), follow(warning)
    before, after = (model.encode(sentences, convert_to_tensor=True).float() for model in models)
    assert 0 < distance(after, before) < most_error(scheme)


@torch.no_grad()
def perplexity(model, folder):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXT.read_text()).input_ids
    tokens = torch.tensor([tokens[:1024]])
    return model(tokens, labels=tokens).loss.exp().item()


@pytest.fixture(scope="session")
def smollm(download):
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    return folder, perplexity(load(transformers.AutoModelForCausalLM, folder), folder)


# Its rows of 576 rule out fp8_block, and groups of 128.
@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "fp8_block"])
def test_a_real_language_model_generates(quantwire, smollm, tmp_path, scheme, say):
    source, before = smollm
    flags = ["--block-size=64"] * (scheme in ("w8a16", "w4a16", "w4a16_asym"))
    assert quantwire("quantize", source, tmp_path, "--scheme", scheme, *flags) == []
    model = load(transformers.AutoModelForCausalLM, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    prompt = tokenizer("One, two, three, four,", return_tensors="pt")
    assert tokenizer.decode(model.generate(**prompt, max_new_tokens=1)[0]).endswith(" five")
    after = perplexity(model, tmp_path)
    say(f"{scheme}: perplexity {before:.2f} before, {after:.2f} after")
    assert after != before
    assert after < (1.8 if "4" in scheme else 1.2) * before
