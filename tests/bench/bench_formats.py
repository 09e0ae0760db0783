"""The kernel library beside other libraries, on scales for blocks, rows and tiles, on one thread.

Throughput counts the bytes of the float32 side.
"""

import formulas
import numpy as np
from bench_kernels import FLOAT32, SIZES, race, wanted
from kernel_shim.library import CLIP, LARGE, converter, gaussian, room_for

from peers.runtimes import ggml, ort

ROW = 4096
# The peers that make each step's result anew take seconds, and several GB, on more.
MEDIUM = LARGE // 4


def ours_to(x, out, target):
    return lambda isa: converter(x, FLOAT32, out, target, isa=isa)


def nibbles(codes, high_first=False):
    first, second = codes[..., ::2] & 15, codes[..., 1::2] & 15
    return (first << 4 | second if high_first else first | second << 4).byte()


def int4_blocks(bench, size):
    if not wanted(bench, work := f"to int4 in blocks of 32, given scales, {size}"):
        return
    x = gaussian(SIZES[size]).reshape(-1, ROW)
    scale = np.float32(np.random.default_rng(0).uniform(0.98, 1.02, x[:, ::32].shape) * CLIP / 7.5)
    fields, out = {"scale": scale, "axis": 1, "block_size": 32}, room_for(x.size, "int4")

    def formula(x, scale):
        codes = (x.unflatten(1, (-1, 32)) / scale[..., None]).round().clamp(-8, 7)
        return nibbles(codes.flatten(1).int())

    calls = {"ONNX Runtime": ort.quantizer(x, out, "int4", **fields)}
    if x.size == LARGE:
        calls["torch.compile"] = formulas.compiled(formula, x, scale, threads=1, out=out)
    ours = ours_to(x, room_for(x.size, "int4"), {"dtype": "int4", **fields})
    race(bench, work, ours, calls, {"ONNX Runtime": 3}, "given", x.nbytes, {"ONNX Runtime"})


def ggml_blocks(bench, size, dtype, target):
    if not wanted(bench, work := f"to {dtype}, {size}"):
        return
    x = gaussian(SIZES[size]).reshape(-1, ROW)
    ours = ours_to(x, room_for(x.size, dtype), {"dtype": dtype})
    calls = {"ggml": ggml.quantizer(x, room_for(x.size, dtype), dtype)}
    race(bench, work, ours, calls, {"ggml": target}, "given", x.nbytes)


def computed_scales(bench):
    """The compiler may multiply by a reciprocal, so its codes are not compared."""

    def each_row(x):
        scale = x.abs().amax(1, keepdim=True) / 127
        return formulas.to_int8(x, scale), scale

    def each_block(x):
        blocks = x.unflatten(1, (-1, 128))
        scale = blocks.abs().amax(2, keepdim=True) / 7
        return nibbles((blocks / scale).round().clamp(-8, 7).int()), scale

    def each_tile(x):
        tiles = x.reshape(-1, 128, ROW // 128, 128)
        scale = tiles.abs().amax((1, 3), keepdim=True) / 448
        return (tiles / scale).clamp(-448, 448).to(float8), scale

    for name, formula, width, target in (
        ("int8, each row of 768", each_row, 768, {"axis": 0}),
        ("int4, blocks of 128", each_block, ROW, {"axis": 1, "block_size": 128}),
        ("float8_e4m3fn, tiles of 128 x 128", each_tile, ROW, {"block_shape": (128, 128)}),
    ):
        if not wanted(bench, work := f"to {name}, computed scales, 256 MiB"):
            continue
        float8, dtype = formulas.torch_with(1).float8_e4m3fn, name.split(",")[0]
        x = gaussian(LARGE)[: LARGE // width * width].reshape(-1, width)
        ours = ours_to(x, room_for(x.size, dtype).size, {"dtype": dtype, **target})
        calls = {"torch.compile": formulas.compiled(formula, x, threads=1)}
        race(bench, work, ours, calls, {}, "new", x.nbytes, exact=())


def both_ways(bench, dtype, make_peers):
    """`make_peers(tensor)` gives the scales of its blocks, and the calls there and back."""
    there, back = f"to {dtype}, 64 MiB", f"from {dtype}, 64 MiB"
    if not (wanted(bench, there) or wanted(bench, back)):
        return
    torch, x = formulas.torch_with(1), gaussian(MEDIUM).reshape(-1, ROW)
    scale, encoders, decoders = make_peers(torch.from_numpy(x))
    codes = converter(x, FLOAT32, room_for(x.size, dtype), {"dtype": dtype}).call()

    def decode(isa):
        source = {"dtype": dtype, "scale": scale.numpy()}
        return converter(codes, source, x.nbytes, FLOAT32, shape=x.shape, isa=isa)

    if wanted(bench, there):
        ours = ours_to(x, codes.size, {"dtype": dtype})
        race(bench, there, ours, encoders(), {}, "new", x.nbytes)
    if wanted(bench, back):
        race(bench, back, decode, decoders(), {}, "new", x.nbytes)


def torchao(element):
    def make(x):
        import torch
        from torchao.prototype.mx_formats import mx_tensor

        kind = getattr(torch, element)
        scales, codes = mx_tensor.to_mx(x, kind, 32)

        def encode(x):
            scales, codes = mx_tensor.to_mx(x, kind, 32)
            return codes.view(torch.uint8), scales

        def decode(codes, scales):
            return mx_tensor.to_dtype(codes, scales, kind, 32, torch.float32), None

        def calls(formula, *tensors):
            fused = formulas.compiled(formula, *tensors, threads=1)
            return {"torchao": lambda: formula(*tensors)[0], "torch.compile": lambda: fused()[0]}

        return (
            mx_tensor.get_fp_scale(scales),
            lambda: calls(encode, x),
            lambda: calls(decode, codes, scales),
        )

    return make


def bitsandbytes(x):
    import bitsandbytes.functional as bnb
    import torch

    levels = bnb.get_4bit_type("nf4", "cpu")
    midpoints = ((levels[1:] + levels[:-1]) / 2).tolist()
    codes, state = bnb.quantize_4bit(x, blocksize=64, quant_type="nf4")

    def encode(x):
        blocks = x.reshape(-1, 64)
        scale = blocks.abs().amax(1, keepdim=True)
        scaled = blocks * (1 / scale)
        return nibbles(sum((scaled > point).int() for point in midpoints), high_first=True), scale

    def decode(codes, scale):
        indices = torch.cat([codes >> 4, codes & 15], 1).reshape(-1, 64)
        return levels[indices.int()] * scale[:, None]

    def encoders():
        fused = formulas.compiled(encode, x, threads=1)
        return {
            "bitsandbytes": lambda: bnb.quantize_4bit(x, blocksize=64, quant_type="nf4")[0],
            "torch.compile": lambda: fused()[0],
        }

    def decoders():
        return {
            "bitsandbytes": lambda: bnb.dequantize_4bit(codes, state),
            "torch.compile": formulas.compiled(decode, codes, state.absmax, threads=1),
        }

    return state.absmax, encoders, decoders


def run(bench):
    for size in SIZES:
        int4_blocks(bench, size)
        ggml_blocks(bench, size, "q8_0", 1.0)
        ggml_blocks(bench, size, "q4_0", 2)
    computed_scales(bench)
    both_ways(bench, "mxfp4", torchao("float4_e2m1fn_x2"))
    both_ways(bench, "mxfp8_e4m3", torchao("float8_e4m3fn"))
    both_ways(bench, "nf4", bitsandbytes)
