"""Conversions of made-up models for which llama-quantize's files are known.

./dev test compares the command's files with the digests in gguf_digests.json. ./dev gguf
compares them with llama-quantize's own, and can write those digests again.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gguf_files import (
    VALUES,
    Tensor,
    importance,
    model,
    noise,
    save,
    save_imatrix,
    save_split,
)

DIGESTS = Path(__file__).with_name("gguf_digests.json")
QUANTIZED = [
    *("Q2_K", "Q2_K_S", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M"),
    *("Q6_K", "IQ4_NL", "IQ4_XS", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"),
]
SCHEMES = [*QUANTIZED, "F16", "BF16", "F32"]
# One of each pair of names that a rule for leaving tensors alone tells apart.
ODD_NAMES = """
    position_embd.weight position_embd2.weight token_types.weight per_layer_token_embd.weight
    per_layer_model_proj.weight altup_proj.weight cls.output.weight rope_freqs.weight
    blk.0.laurel_l.weight blk.0.attn_q_norm.weight blk.0.attn_norm_2.weight blk.0.ssm_a
    blk.0.ssm_conv1d_q.weight blk.0.shortconv.conv.weight blk.0.shortconv.in_proj.weight
    blk.0.ffn_gate_inp.weight blk.0.ffn_gate_inp_shexp.weight blk.0.attn_kv_b.weight
    blk.0.attn_v_b.weight blk.0.ffn_down.bias blk.10.ffn_down.weight enc.blk.0.attn_rel_b.weight
    dec.blk.1.cross_attn_v.weight dec.blk.0.ffn_down.weight v.position_embd.weight
    v.sam.pos_embd.weight v.sam.neck.0.weight v.sam.net_2.weight v.a.rel_pos_h.weight
    v.patch_embd.weight mm.patch_merger.weight
"""
TIME_MIXES = "first w0 w1 w2 w3 v0 v1 v2 a0 a1 a2 g0 g1 g2 decay_w1 decay_w2 lerp_fused key"


def with_odd_tensors():
    keys, tensors = model(tied=True)
    names = ODD_NAMES.split() + [f"blk.1.time_mix_{part}.weight" for part in TIME_MIXES.split()]
    tensors |= {name: noise(name, (2, 256)) for name in names}
    return keys, tensors | {
        "one_row.weight": noise("row", (1, 1, 256)),
        "one_expert.weight": noise("expert", (1, 2, 256)),
        "blk.1.attn_kv_b.weight": noise("flat", (256,)),
        "ids": np.arange(10, dtype="i4").reshape(2, 5),
        "blocks": Tensor("mxfp4", (2, 32), bytes(range(34))),
    }


def with_odd_keys():
    keys, tensors = model()
    keys = {"general.quantization_version": 1, "quantize.imatrix.file": "old"} | keys
    for code in filter(None, VALUES):
        keys |= {f"one.{code}": np.ones((), code), f"some.{code}": np.arange(3).astype(code)}
    return keys | {
        "llama.attention.head_count_kv": np.int32([2, 8]),
        "tokenizer.ggml.tokens": ["é", "", "a\0b", "x" * 70_000, "\0", *map(str, range(20_000))],
        "cut": "a\0b",
        "none": [],
        "no numbers": np.float32([]),
        "general.alignment": 32,
    }, tensors


def already_quantized():
    """Any bytes are blocks, so long as their scales are finite."""
    keys, tensors = model()
    for name, kind, size in (
        ("attn_q", "q8_0", 544),
        ("attn_k", "q6_k", 420),
        ("ffn_up", "q4_k", 288),
    ):
        data = bytes(b & 0x1F for b in hashlib.shake_128(name.encode()).digest(size))
        tensors[f"blk.0.{name}.weight"] = Tensor(kind, (2, 256), data)
    return keys, tensors


def with_large_tensors():
    """Large enough to be cut into runs of rows, with experts that the cuts fall inside."""
    keys, tensors = model(experts=3, layers=1)
    rows = np.tile(noise("large", (257, 256)).astype("f2"), (132, 1))
    return keys, tensors | {
        "blk.0.ffn_up_exps.weight": rows.reshape(3, -1, 256),
        "blk.0.attn_q.weight": rows[:901],
    }


class Case(NamedTuple):
    model: Callable
    scheme: str
    flags: str = ""
    # How many tensors each part of the input has, if it is split.
    parts: tuple = ()
    version: int = 3
    # What the matrix leaves out, and save_imatrix's options.
    lacking: str | None = None
    matrix: dict | None = None

    def prepare(self):
        """Writes the inputs to the working folder, and returns the model's path."""
        keys, tensors = self.model()
        words = self.flags.split()
        if "--imatrix" in words:
            entries = importance({k: x for k, x in tensors.items() if k != self.lacking})
            # llama-quantize passes over an embedding's entry of the wrong size.
            entries["token_embd.weight"] = np.ones((1, 3), "f4"), np.ones(1, "f4")
            save_imatrix(words[words.index("--imatrix") + 1], entries, **self.matrix or {})
        if self.parts:
            return save_split("in", keys, tensors, self.parts)
        save("in.gguf", keys, tensors, self.version)
        return "in.gguf"


def cases():
    def each(name, make, schemes, flags=""):
        for scheme in schemes:
            # That one cannot do without a matrix.
            needed = " --imatrix m.gguf" if scheme == "Q2_K_S" and "imatrix" not in flags else ""
            yield f"{name}, {scheme}", Case(make, scheme, flags + needed)

    deep = partial(model, layers=17)
    yield from each("17 layers", deep, SCHEMES)
    yield from each("a matrix", deep, SCHEMES, "--imatrix m.gguf")
    yield from each("from f32", partial(model, dtype="f32"), SCHEMES)
    yield from each("from bf16, tied", partial(model, dtype="bf16", tied=True), SCHEMES)
    yield from each("grouped heads", partial(model, layers=5, kv_heads=2), QUANTIZED)
    yield from each("rows of 96", partial(model, layers=8, width=96, tied=True), QUANTIZED)
    yield from each("rows of 96, a matrix", partial(model, width=96), QUANTIZED, "--imatrix m.dat")
    yield from each("falcon", partial(deep, "falcon", kv_heads=1), QUANTIZED)
    yield from each("falcon, 8 experts", partial(model, "falcon", experts=8), QUANTIZED[:5])
    yield from each("8 experts", partial(model, layers=9, experts=8), QUANTIZED)
    yield from each("4 experts", partial(model, layers=9, experts=4), QUANTIZED, "--imatrix m.gguf")
    yield from each("llama 70B", partial(model, layers=80, kv_heads=1), QUANTIZED[:12])
    yield from each("qwen2 72B", partial(model, "qwen2", layers=80), QUANTIZED[:7])
    for name, layers, kv_heads in [
        ("llama", 80, 8),
        ("llama", 79, 4),
        ("llama-embed", 80, 4),
        ("deci", 80, 8),
        ("olmo", 80, 8),
        ("jais2", 68, 8),
        ("qwen3", 80, 1),
    ]:
        make = partial(model, name, layers, kv_heads=kv_heads)
        yield from each(f"{name} of {layers} layers and {kv_heads} heads", make, ["Q3_K_S"])
    yield from each("odd tensors", with_odd_tensors, ["Q4_K_M", "Q3_K_M", "Q5_0", "BF16"])
    yield from each("odd keys", with_odd_keys, ["Q2_K", "Q8_0"], "--imatrix m.gguf")
    yield from each("large tensors", with_large_tensors, ["Q4_0", "Q6_K"], "--imatrix m.gguf")
    yield from each("short names", model, ["q3_k", "Q4_K", "q5_K"])
    yield from each("requantized", already_quantized, ["Q4_K_M", "F16"], "--allow-requantize")
    narrow = partial(model, width=40)
    yield from each("rows of 40", narrow, ["Q4_K_M", "IQ4_XS"], "--leave-output-tensor")

    for flags in [
        "--pure",
        "--pure --tensor-type attn_q=q8_0 --output-tensor-type q5_0",
        "--leave-output-tensor",
        "--output-tensor-type Q8_0",
        "--output-tensor-type f32 --token-embedding-type bf16",
        "--token-embedding-type iq4_xs",
        r"--tensor-type blk\.[0-2]\.(ATTN_V|ffn_down)=q3_K --tensor-type blk.1=f32",
        "--tensor-type ^output=q4_1 --tensor-type embd=q5_k --tensor-type norm=f16",
    ]:
        for tied in (False, True):
            make = partial(
                model, layers=8, tied=tied, width=288 if "blk" in flags and tied else 256
            )
            yield f"{flags}{', tied' * tied}", Case(make, "Q4_K_M", flags)

    long = f"{'m' * 130}.dat"
    yield "a long path", Case(model, "Q4_1", f"--imatrix {long}", matrix={"dataset": "é" * 100})
    yield "the oldest .dat", Case(model, "Q5_K_M", "--imatrix m.dat", matrix={"dataset": None})
    yield "no chunks", Case(model, "Q5_1", "--imatrix m.gguf", matrix={"chunks": 0})
    yield ".dat for experts", Case(partial(model, experts=4), "Q4_K_S", "--imatrix m.dat")
    yield "a gap", Case(model, "Q4_K_M", "--imatrix m.gguf", lacking="blk.1.attn_q.weight")
    yield "version 2", Case(model, "Q8_0", version=2)
    eleven = partial(model, layers=11)
    yield "merged", Case(eleven, "Q4_K_M", parts=(30, 1, 60))
    yield "kept split", Case(eleven, "Q4_K_M", "--keep-split --imatrix m.gguf", (30, 1, 60))
    yield "kept split, keys apart", Case(eleven, "Q4_0", "--keep-split", (0, 50, 41))
    yield "kept whole", Case(eleven, "Q5_0", "--keep-split")


CASES = dict(cases())


def outputs(prefix):
    """The bytes of PREFIX.gguf or of its parts, by what follows the prefix in their names."""
    return {
        path.name[len(prefix) :]: path.read_bytes() for path in sorted(Path().glob(f"{prefix}*"))
    }


def digest(files):
    whole = hashlib.sha256()
    for name, data in files.items():
        whole.update(name.encode() + data)
    return whole.hexdigest()[:32]
