"""The command on a generated Llama-style checkpoint, whole command against whole command.

The input is in the page cache, and no side waits for the disk. llm-compressor runs once for each
scheme, since it takes far longer than the noise.
"""

import math
import os
import statistics
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import BIN_DIR, MIB, ROOT, Command, Side

from cli.tensor_files import llama_shapes, save_model

SCHEMES = ["fp8_dynamic", "w8a8", "w4a16"]
LLM_COMPRESSOR = """
import sys
from llmcompressor import model_free_ptq
model_free_ptq(*sys.argv[1:], ignore=["lm_head", "model.embed_tokens"])
"""


def generate(folder, layers, words):
    """Returns its size. Each tensor is a window on the same Gaussian values."""
    shapes = llama_shapes(layers, width=2048, inner=5632, words=words)
    longest = max(map(math.prod, shapes.values()))
    values = np.random.default_rng(0).standard_normal(longest + len(shapes), np.float32)
    values = (values / 50).astype(ml_dtypes.bfloat16)
    tensors = {
        name: values[start : start + math.prod(shape)].reshape(shape)
        for start, (name, shape) in enumerate(shapes.items())
    }
    save_model(folder, tensors, shards=4)
    return sum(x.nbytes for x in tensors.values())


def run_scheme(bench, scheme, folder, size):
    large, small, out = (folder / name for name in ("large", "small", "out"))
    ours, tenth = (
        Command(out, BIN_DIR / "quantwire", "quantize", model, out, "--scheme", scheme)
        for model in (large, small)
    )
    side = Side("quantwire", ours, self_timed=True)
    beside_cp, beside_peer, memory = works(scheme)

    copy = Command(out, "cp", "--reflink=never", "-r", large, out)
    bench.compare(beside_cp, side, Side("cp", copy, 0.5, self_timed=True), size=size, rounds=5)

    if bench.wants(beside_peer):
        python = os.environ["LLM_COMPRESSOR_PYTHON"]
        theirs = Command(out, python, "-c", LLM_COMPRESSOR, large, out, scheme.upper())
        peer = Side("llm-compressor", theirs, 3, self_timed=True)
        bench.compare(beside_peer, side, peer, size=size, rounds=1)
        bench.record(f"{beside_peer}: its peak memory", max(theirs.peaks) / MIB, "MiB")

    if bench.wants(memory):
        bench.measure(side, Side("a tenth", tenth, self_timed=True), rounds=3)
        bench.record(memory, max(ours.peaks) / MIB, "MiB", at_most=300)
        growth = statistics.median(ours.peaks) / statistics.median(tenth.peaks)
        bench.record(f"{memory} over a tenth's", growth, at_most=1.2)


def works(scheme):
    ends = "beside cp", "beside llm-compressor", "peak memory"
    return [f"2.2 GB to {scheme}, {end}" for end in ends]


def run(bench):
    if not any(bench.wants(work) for scheme in SCHEMES for work in works(scheme)):
        return
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        size = generate(Path(scratch, "large"), layers=20, words=16000)
        generate(Path(scratch, "small"), layers=2, words=1600)
        os.sync()
        for scheme in SCHEMES:
            run_scheme(bench, scheme, Path(scratch), size)
