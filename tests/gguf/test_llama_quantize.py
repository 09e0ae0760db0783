"""The command's GGUF files beside those of llama-quantize, and in llama.cpp's other programs."""

import filecmp
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS / "cli"))

from gguf_cases import CASES, DIGESTS, SCHEMES, digest, outputs  # noqa: E402

TEXT = TESTS.parent / "client/python/examples/sentences.txt"
# Each model, and the type that it is converted from.
MODELS = {"openai-community/gpt2": "f16", "HuggingFaceTB/SmolLM2-135M-Instruct": "bf16"}
# Between them, these have every type that importance changes.
WEIGHTED = ["Q2_K_S", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "Q4_0", "Q5_0"]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr


@pytest.fixture
def both(bin_dir, tmp_path, monkeypatch):
    """Writes ours.gguf and theirs.gguf, in the working folder."""
    monkeypatch.chdir(tmp_path)

    def quantize(source, scheme, *flags):
        run("llama-quantize", *flags, source, "theirs.gguf", scheme)
        run(bin_dir / "quantwire", "quantize", source, "ours.gguf", "--scheme", scheme, *flags)

    yield quantize
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="session")
def digests():
    if not os.environ.get("WRITE_DIGESTS"):
        yield json.loads(DIGESTS.read_text())
        return
    written = {}
    yield written
    DIGESTS.write_text(json.dumps(written, indent=0) + "\n")


def test_the_programs_are_of_the_release_that_the_docs_name():
    # conda-forge's build of b9222 tells its commit, but not its number.
    assert "(3c585b3)" in run("llama-perplexity", "--version")


@pytest.mark.parametrize("name", CASES)
def test_a_made_up_model_gives_llama_quantizes_file(both, digests, name):
    case = CASES[name]
    both(case.prepare(), case.scheme, *case.flags.split())
    theirs = digest(outputs("theirs"))
    assert digests.setdefault(name, theirs) == theirs
    assert outputs("ours") == outputs("theirs")


@pytest.fixture(scope="session", params=MODELS)
def real(request, tmp_path_factory):
    """A folder with the model as model.gguf, and its matrix as m.gguf and m.dat."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    folder = tmp_path_factory.mktemp("real")
    files = ["config.json", "tokenizer*.json", "vocab.json", "merges.txt", "model.safetensors"]
    source = shutil.copytree(snapshot_download(request.param, allow_patterns=files), folder / "hf")
    # GPT-2's attention masks, which the script does not know.
    tensors = load_file(source / "model.safetensors")
    tensors = {name: x.clone() for name, x in tensors.items() if not name.endswith(".attn.bias")}
    save_file(tensors, source / "model.safetensors")
    script = Path(os.environ["LLAMA_SOURCE_DIR"], "convert_hf_to_gguf.py")
    model, matrix = folder / "model.gguf", folder / "m.gguf"
    run(sys.executable, script, source, "--outfile", model, "--outtype", MODELS[request.param])
    run("llama-imatrix", "-m", model, "-f", TEXT, "-c", 128, "--chunks", 2, "-o", matrix)
    older = "--output-format", "dat", "-o", folder / "m.dat"
    run("llama-imatrix", "-m", model, "--in-file", matrix, *older)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("scheme", "matrix"),
    [(scheme, "none") for scheme in SCHEMES if scheme != "Q2_K_S"]
    + [(scheme, "m.gguf") for scheme in WEIGHTED]
    + [("Q4_K_M", "m.dat")],
)
def test_a_real_model_gives_llama_quantizes_file(both, real, scheme, matrix):
    both(real / "model.gguf", scheme, *([] if matrix == "none" else ["--imatrix", real / matrix]))
    assert filecmp.cmp("ours.gguf", "theirs.gguf", shallow=False)


def test_a_real_model_that_llama_cpp_split_gives_its_files(both, real):
    run("llama-gguf-split", "--split-max-size", "100M", real / "model.gguf", "part")
    both(min(Path().glob("part-*")), "Q8_0", "--keep-split")
    assert len(outputs("ours")) > 1
    assert digest(outputs("ours")) == digest(outputs("theirs"))


def perplexity(model):
    printed = run("llama-perplexity", "-m", model, "-f", TEXT, "-c", 128, "--chunks", 2)
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", printed)[1])


def test_a_real_model_runs_in_llama_perplexity(bin_dir, real, capsys):
    model, out = real / "model.gguf", real / "out.gguf"
    flags = "--scheme", "Q4_K_M", "--imatrix", real / "m.gguf"
    run(bin_dir / "quantwire", "quantize", model, out, *flags)
    before, after = perplexity(model), perplexity(out)
    with capsys.disabled():
        print(f"\nperplexity {before:.2f} before, {after:.2f} in Q4_K_M")
    assert after != before
    assert after < 1.15 * before
