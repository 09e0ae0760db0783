"""The block formats against gguf, compiled ggml, bitsandbytes and torchao."""

import bitsandbytes.functional as bnb
import ml_dtypes
import numpy as np
import pytest
import samples
import torch
from runtimes import ggml
from torchao.prototype.mx_formats import mx_tensor

import gguf
import quantwire as qw

GGML_LEVELS = {
    "q8_0": np.arange(-127, 128),
    "q4_0": np.arange(-8, 8),
    "q5_0": np.arange(-16, 16),
    "q4_1": np.arange(16) - 5,
    "q5_1": np.arange(32) - 5,
}


@pytest.fixture(params=["ties", "weights", "bfloat16 weights"])
def blocks(request, weights, rng):
    """`blocks(levels, size)` gives values whose first rows are zero, constant and small."""

    def make(levels, size, **options):
        if request.param == "ties":
            x = samples.block_ties(levels, size, rng, **options)
        elif request.param == "weights":
            x = weights.copy()
        else:
            x = weights.astype(ml_dtypes.bfloat16).astype(np.float32)
        x[0], x[1], x[2], x[3] = 0, 0.75, -3, x[3] * 1e-12
        return x

    return make


@pytest.mark.parametrize("dtype", GGML_LEVELS)
def test_ggml_blocks_match(client, same, blocks, dtype):
    x = blocks(GGML_LEVELS[dtype], 32)
    q = client.quantize(x, dtype)
    values = client.dequantize(q)
    kind = gguf.GGMLQuantizationType[dtype.upper()]
    theirs = gguf.quantize(x, kind)
    same("gguf", q.data, theirs)
    same("gguf", values, gguf.dequantize(theirs, kind))
    same("llama.cpp", q.data, ggml.quantizer(x, np.empty_like(theirs), dtype, reference=True)())
    same("llama.cpp", values, ggml.dequantizer(theirs, np.empty_like(x), dtype)())


def test_iq4_nl_is_read_as_by_gguf(client, same, rng):
    blocks = rng.integers(0, 256, size=(1 << 15, 18), dtype=np.uint8)
    blocks[:, :2] = rng.normal(size=(len(blocks), 1)).astype(np.float16).view(np.uint8)
    q = qw.QuantizedTensor(blocks, "iq4_nl", shape=(len(blocks), 32))
    same("gguf", client.dequantize(q), gguf.dequantize(blocks, gguf.GGMLQuantizationType.IQ4_NL))


@pytest.mark.parametrize("short_by", [0, 2, 27])
def test_nf4_matches(client, same, blocks, short_by):
    x = blocks(bnb.get_4bit_type("nf4", "cpu").double().numpy(), 64)
    x[4] *= 1e-37
    x = x.ravel()[: x.size - short_by]
    q = client.quantize(x, "nf4")
    codes, state = bnb.quantize_4bit(torch.from_numpy(x), blocksize=64, quant_type="nf4")
    same("bitsandbytes", q.scale, state.absmax.numpy())
    same("bitsandbytes", q.data, codes.numpy())
    same("bitsandbytes", client.dequantize(q), bnb.dequantize_4bit(codes, state).numpy())


@pytest.mark.parametrize("dtype", samples.MX_ELEMENTS)
def test_mx_blocks_match(client, same, blocks, dtype):
    element, holder = samples.MX_ELEMENTS[dtype]
    torch_element = getattr(torch, holder)
    x = blocks(samples.levels(element), 32, powers_of_two=True)
    x[4], x[5], x[6] = -0.0, x[5] * 1e-37, x[6] / abs(x[6]).max() * 3e38
    q = client.quantize(x, dtype)
    scales, codes = mx_tensor.to_mx(torch.from_numpy(x), torch_element, 32)
    same("torchao", q.scale, mx_tensor.get_fp_scale(scales).numpy())
    same("torchao", q.data, codes.view(torch.uint8).numpy())
    values = mx_tensor.to_dtype(codes, scales, torch_element, 32, torch.float32)
    same("torchao", client.dequantize(q), values.numpy())
