import json
import os
import subprocess

import pytest

# Otherwise llm-compressor compiles its rounding to float4 again for each shape.
os.environ["TORCHDYNAMO_DISABLE"] = "1"
# The models are too small to share among threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def command(bin_dir):
    def run(*arguments):
        return subprocess.run([bin_dir / "quantwire", *arguments], capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def quantwire(command):
    """Runs a command that must succeed, and returns its warnings."""

    def run(*arguments):
        done = command(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["warnings"]

    return run


@pytest.fixture
def say(capsys):
    def print_now(line):
        with capsys.disabled():
            print(f"\n{line}")

    return print_now


@pytest.fixture(scope="session")
def download():
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.txt", "model.safetensors"]
    return lambda name: snapshot_download(name, allow_patterns=files, ignore_patterns="onnx/*")
