"""Writes the files of tests/vectors/ that come from the runtimes of `./dev peers`."""

import bitsandbytes.functional as bnb
import numpy as np
import samples
import torch
from runtimes import faiss_codes, litert
from sentence_transformers import quantize_embeddings
from torchao.prototype.mx_formats import mx_tensor
from vector_files import vector, write

FLOAT32 = {"dtype": "float32"}


def litert_vectors(rng):
    def encoding(dtype, scale):
        zero_point = int(rng.integers(*samples.code_range(dtype))) if "8" in dtype else 0
        return {"dtype": dtype, "scale": [float(np.float32(scale))], "zero_point": [zero_point]}

    for profile, kernels, pairs in (
        ("litert", "reference", [("int8", "uint8"), ("int16", "int8"), ("int32", "int16")]),
        ("xnnpack", "xnnpack", [("int8", "int8"), ("uint8", "uint8")]),
    ):
        for source, target in pairs:
            after = encoding(target, rng.uniform(0.01, 1))
            steps = samples.ties(samples.levels(target), rng, 131) - after["zero_point"]
            x = samples.beside(steps * after["scale"], rng)
            y = litert.convert(x, FLOAT32, after, kernels)
            yield vector("ai-edge-litert", "quantize", x, FLOAT32, y, after, profile=profile)
            for ratio in (0.25, rng.uniform(0.1, 2)):
                before = encoding(source, after["scale"][0] * ratio)
                x = rng.integers(*np.clip(samples.code_range(source), -600, 600), 131, source)
                y = litert.convert(x, before, after, kernels)
                yield vector("ai-edge-litert", "requantize", x, before, y, after, profile=profile)


def both_ways(package, dtype, x, codes, scale, values):
    scale, codes = scale.ravel().tolist(), codes.view(torch.uint8).numpy()
    yield vector(package, "quantize", x, FLOAT32, codes, {"dtype": dtype}, expected_scale=scale)
    source = {"dtype": dtype, "scale": scale}
    yield vector(package, "dequantize", codes, source, values.numpy(), FLOAT32, x.shape)


def nf4_vectors(rng):
    x = samples.block_ties(bnb.get_4bit_type("nf4", "cpu").double().numpy(), 64, rng, (5, 64))
    x[0], x[1] = 0, x[1] / abs(x[1]).max() * 3e-39
    x = x.ravel()[:-13]
    codes, state = bnb.quantize_4bit(torch.from_numpy(x), blocksize=64, quant_type="nf4")
    values = bnb.dequantize_4bit(codes, state)
    yield from both_ways("bitsandbytes", "nf4", x, codes, state.absmax, values)


def mx_vectors(rng):
    for dtype, (element, holder) in samples.MX_ELEMENTS.items():
        x = samples.block_ties(samples.levels(element), 32, rng, (6, 32), powers_of_two=True)
        x[0], x[1], x[2] = -0.0, x[1] / abs(x[1]).max() * 9e-39, x[2] * 1.13
        scales, codes = mx_tensor.to_mx(torch.from_numpy(x), getattr(torch, holder), 32)
        values = mx_tensor.to_dtype(codes, scales, getattr(torch, holder), 32, torch.float32)
        yield from both_ways("torchao", dtype, x, codes, mx_tensor.get_fp_scale(scales), values)


def embedding_vectors(rng):
    low, high = np.float32(rng.uniform(-1, 0.1, 19)), np.float32(rng.uniform(0.1, 1, 19))
    high[3] = low[3]
    ranges = np.stack([low, high])
    x = samples.beside(low + rng.integers(-9, 265, (9, 19)) * ((high - low) / 255), rng)
    x[:, 3] += np.arange(-1, 8)
    x[0, :4] = np.inf, -np.inf, 0, -0.0
    groups = {"axis": 1, "min": low.tolist(), "max": high.tolist()}

    def by_faiss(*arguments):
        return vector("faiss-cpu", *arguments, profile="faiss")

    def by_transformers(codes, target):
        name = "sentence-transformers"
        return vector(name, "quantize", x, FLOAT32, codes, target, profile=name)

    index, encoding = faiss_codes.trained_index(ranges), {"dtype": "uint8", **groups}
    codes = index.sa_encode(x)
    yield by_faiss("quantize", x, FLOAT32, codes, encoding)
    with faiss_codes.scalar_code():
        yield by_faiss("dequantize", codes, encoding, index.sa_decode(codes), FLOAT32)
    yield by_faiss("quantize", x[1:], FLOAT32, faiss_codes.bits(x[1:]), {"dtype": "bit"})
    for dtype in ("int8", "uint8"):
        yield by_transformers(quantize_embeddings(x, dtype, ranges), {"dtype": dtype, **groups})
    yield by_transformers(quantize_embeddings(x, "ubinary"), {"dtype": "bit"})


if __name__ == "__main__":
    write("litert", litert_vectors)
    write("nf4", nf4_vectors)
    write("mx", mx_vectors)
    write("embeddings", embedding_vectors)
