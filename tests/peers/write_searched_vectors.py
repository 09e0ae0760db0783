"""Writes the files of tests/vectors/ that come from ggml_quantize_chunk."""

import numpy as np
from runtimes import ggml
from vector_files import vector, write

FLOAT32 = {"dtype": "float32"}
BY = "llama.cpp b9222"


def sample(rng):
    """An ordinary block, and one with parts that are nearly constant, zero, positive and tiny."""
    x = rng.normal(size=(2, 8, 32)) * 0.02
    x[1, 0] = -0.03 * (1 + 2.0**-23 * rng.integers(0, 4, 32))
    x[1, 1], x[1, 2], x[1, 3], x[1, 4] = 0, abs(x[1, 2]), x[1, 3] * 1e-37, x[1, 4] * 1e-4
    x[1, 5] = rng.integers(-16, 17, 32) / 256
    return x.astype(np.float32).reshape(2, 256)


def plain_vectors(rng):
    for dtype in ggml.SEARCHED:
        x, to = sample(rng), {"dtype": dtype}
        codes = ggml.chunk_quantizer(x, dtype)()
        yield vector("ggml", "quantize", x, FLOAT32, codes, to, by=BY)
        values = ggml.dequantizer(codes[1], np.empty_like(x[1]), dtype)()
        yield vector("ggml", "dequantize", codes[1], to, values, FLOAT32, values.shape, by=BY)


def weighted_vectors(rng):
    for dtype in ggml.WEIGHTED:
        x, importance = sample(rng), np.float32(rng.integers(0, 9, 256) ** 2)
        codes = ggml.chunk_quantizer(x, dtype, importance)()
        more = {"by": BY, "importance": importance.astype(int).tolist()}
        yield vector("ggml", "quantize", x, FLOAT32, codes, {"dtype": dtype}, **more)


if __name__ == "__main__":
    write("searched", plain_vectors)
    write("importance", weighted_vectors)
