"""The command beside llama-quantize on a generated GGUF model, whole command against whole command.

Both have two threads and two cores. The input is in the page cache, and no side waits for the disk.
"native" is the same llama-quantize with ggml's quantizer compiled for this processor, which fuses
multiplies with adds and so writes other bytes.
"""

import math
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from harness import BIN_DIR, MIB, ROOT, Command, Side, check_same_file
from native_ggml import compile_native

from cli.gguf_files import importance, model_keys, save, save_imatrix

# How many times as fast as llama-quantize.
TARGETS = {"Q4_K_M": 6, "Q5_K_M": 6, "Q6_K": 6, "IQ4_XS": 6, "Q2_K": 4, "Q3_K_M": 4}
# By the flag in /proc/cpuinfo that each needs.
INSTRUCTION_SETS = {"avx2": "avx2", "avx512": "avx512bw", "neon": "asimd"}
MEMORY = "GGUF of 2.2 GB to Q4_K_M with a matrix, peak memory"


def generate(folder, name, layers, width, words):
    """A Llama with its matrix. Each tensor is a window on the same Gaussian values."""
    inner = width * 11 // 4
    block = {"attn_q": (width, width), "attn_output": (width, width), "ffn_down": (width, inner)}
    block |= dict.fromkeys(["attn_k", "attn_v"], (width // 4, width))
    block |= dict.fromkeys(["ffn_gate", "ffn_up"], (inner, width))
    shapes = dict.fromkeys(["token_embd", "output"], (words, width))
    shapes |= {f"blk.{n}.{part}": shape for n in range(layers) for part, shape in block.items()}
    longest = max(map(math.prod, shapes.values()))
    values = np.random.default_rng(0).standard_normal(longest + len(shapes), np.float32)
    values = (values / 50).astype(np.float16)
    tensors = {
        f"{part}.weight": values[start : start + math.prod(shape)].reshape(shape)
        for start, (part, shape) in enumerate(shapes.items())
    }
    vocabulary = {"tokenizer.ggml.tokens": [f"token{n}" for n in range(words)]}
    save(folder / f"{name}.gguf", model_keys("llama", layers, kv_heads=2) | vocabulary, tensors)
    save_imatrix(folder / f"{name}.imatrix.gguf", importance(tensors))
    os.sync()
    return folder / f"{name}.gguf", ("--imatrix", folder / f"{name}.imatrix.gguf")


def ours(source, out, scheme, *flags):
    return BIN_DIR / "quantwire", "quantize", source, out, "--scheme", scheme, "--threads=2", *flags


def work(scheme, weighted):
    return f"GGUF of 49M to {scheme}{' with a matrix' * weighted}"


def run_speed(bench, folder, rows):
    source, matrix = generate(folder, "speed", layers=4, width=1024, words=2000)
    native, out = compile_native(), folder / "out.gguf"
    cpu = Path("/proc/cpuinfo").read_text().split()
    sets = [name for name, flag in INSTRUCTION_SETS.items() if flag in cpu]
    for scheme, weighted in rows:
        flags = matrix if weighted else ()
        theirs = "llama-quantize", *flags, source, out, scheme, "2"
        commands = {isa: ours(source, out, scheme, f"--isa={isa}", *flags) for isa in sets}
        commands |= {"llama-quantize": theirs, "native": ("env", f"LD_PRELOAD={native}", *theirs)}
        sides = [Side(name, Command(out, *c), self_timed=True) for name, c in commands.items()]
        *mine, peer, compiled = sides
        peer.target = TARGETS[scheme]
        *our_times, peer_times, compiled_times = bench.measure(*sides, rounds=3)
        check_same_file(*(side.call for side in (*mine, peer)))
        for side, times in zip(mine, our_times, strict=True):
            for other, other_times in (peer, peer_times), (compiled, compiled_times):
                bench.add_ratio(
                    f"{work(scheme, weighted)}, {side.name}",
                    times,
                    other,
                    other_times,
                    output="file",
                )


def run_memory(bench, folder):
    out, peaks = folder / "out.gguf", {}
    for name, layers, words in ("large", 22, 32000), ("tenth", 2, 3200):
        source, matrix = generate(folder, name, layers, width=2048, words=words)
        command = Command(out, *ours(source, out, "Q4_K_M", *matrix))
        bench.measure(Side(name, command, self_timed=True), rounds=3)
        peaks[name] = command.peaks
    bench.record(MEMORY, max(peaks["large"]) / MIB, "MiB", at_most=150)
    growth = statistics.median(peaks["large"]) / statistics.median(peaks["tenth"])
    bench.record(f"{MEMORY} over a tenth's", growth, at_most=1.2)


def run(bench):
    rows = [(s, weighted) for s in TARGETS for weighted in (False, True)]
    rows = [row for row in rows if bench.wants(work(*row))]
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        if rows:
            run_speed(bench, Path(scratch), rows)
        if bench.wants(MEMORY):
            run_memory(bench, Path(scratch))
