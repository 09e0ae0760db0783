"""The command on a generated Llama-style checkpoint, whole command against whole command.

The input is in the page cache, and no side waits for the disk. llm-compressor runs once for each
scheme, since it takes far longer than the noise.
"""

import math
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import BIN_DIR, MIB, ROOT, Command, Side

from cli.checkpoint_layout import SCHEMES
from cli.tensor_files import llama_shapes, save_model

LLM_COMPRESSOR = """
import sys, time
from llmcompressor import model_free_ptq
start = time.perf_counter()
model_free_ptq(*sys.argv[2:], ignore=["lm_head", "model.embed_tokens"])
open(sys.argv[1], "w").write(str(time.perf_counter() - start))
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


def beside_cp(bench, work, folder, size, *arguments):
    """cp copies the plain model, which is what one way reads and the other writes."""
    out = folder / "out"
    ours, tenth = (
        Command(out, BIN_DIR / "quantwire", *arguments, folder / name, out)
        for name in (["large", "small"] if arguments[0] == "quantize" else ["q large", "q small"])
    )
    side = Side("quantwire", ours, self_timed=True)
    copy = Command(out, "cp", "--reflink=never", "-r", folder / "large", out)
    peer = Side("cp", copy, 0.5, self_timed=True)
    bench.compare(f"{work}, beside cp", side, peer, output="file", size=size, rounds=3)
    if bench.wants(f"{work}, peak memory"):
        bench.measure(side, Side("a tenth", tenth, self_timed=True), rounds=1)
        bench.record(f"{work}, peak memory", max(ours.peaks) / MIB, "MiB", at_most=150)
        growth = statistics.median(ours.peaks) / statistics.median(tenth.peaks)
        bench.record(f"{work}, peak memory over a tenth's", growth, at_most=1.2)
    return ours


def run_scheme(bench, scheme, folder, size):
    ours = beside_cp(bench, f"2.2 GB to {scheme}", folder, size, "quantize", "--scheme", scheme)
    work, out, took = f"2.2 GB to {scheme}, beside llm-compressor", folder / "out", folder / "took"
    if bench.wants(work):
        python = os.environ["LLM_COMPRESSOR_PYTHON"]
        script = "-c", LLM_COMPRESSOR, took, folder / "large", out, scheme.upper()
        theirs = Command(out, python, *script)
        times = {"llm-compressor": theirs(), "without its start-up": float(took.read_text())}
        our_times = [ours()]
        for name, seconds in times.items():
            bench.add_ratio(work, our_times, Side(name, theirs, 3), [seconds], size, "file")
        bench.record(f"{work}: its peak memory", max(theirs.peaks) / MIB, "MiB")


def run_way_back(bench, scheme, folder, size):
    for name in "large", "small":
        paths = folder / name, folder / f"q {name}"
        command = BIN_DIR / "quantwire", "quantize", *paths, "--scheme", scheme
        subprocess.run(command, check=True, capture_output=True)
    os.sync()
    beside_cp(bench, f"2.2 GB from {scheme}", folder, size, "dequantize", "--to", "bfloat16")
    for name in "large", "small":
        shutil.rmtree(folder / f"q {name}")


def wanted(bench, way):
    ends = "beside cp", "beside llm-compressor", "peak memory"
    return [s for s in SCHEMES if any(bench.wants(f"2.2 GB {way} {s}, {end}") for end in ends)]


def run(bench):
    if not wanted(bench, "to") + wanted(bench, "from"):
        return
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        size = generate(Path(scratch, "large"), layers=20, words=16000)
        generate(Path(scratch, "small"), layers=2, words=1600)
        os.sync()
        for scheme in wanted(bench, "to"):
            run_scheme(bench, scheme, Path(scratch), size)
        for scheme in wanted(bench, "from"):
            run_way_back(bench, scheme, Path(scratch), size)
