"""Whole calls of `Client.embedded()`, float32 -> int8 on 2 threads, from an ordinary array.

The encoding is made once. Every side makes a new result, except in the rows with `out`.
"""

import numpy as np
from bench_pipelines import to_8_bits
from bench_python import SCALE, gaussian
from formulas import quantizing_anew, quantizing_into
from harness import MIB, Side

import quantwire as qw

THREADS = 2
# An embedding, a small batch of them, and an image of 224 x 224 x 3.
SIZES = {
    "768": 768,
    "16,384": 16_384,
    "150,528": 150_528,
    "1M": MIB,
    "16M": 16 * MIB,
    "64M": 64 * MIB,
}
ENCODING = qw.Encoding("int8", scale=SCALE)


def new_result(bench, client, name, count):
    if not bench.wants(work := f"embedded, {name} elements"):
        return
    x = gaussian(4 * count)
    peers = quantizing_anew(x, SCALE, THREADS, compile=count >= 16 * MIB)
    assert np.array_equal(client.quantize(x, ENCODING).data, peers["ONNX Runtime"]())
    ours = Side("ours", lambda: client.quantize(x, ENCODING))
    sides = (Side(n, call, None if n == "torch.compile" else 1.0) for n, call in peers.items())
    bench.compare(work, ours, *sides, output="new")


def into_out(bench, client, name, count):
    if count < MIB or not bench.wants(work := f"embedded, into out, {name} elements"):
        return
    x, out = gaussian(4 * count), np.empty(count, np.int8)
    peers = quantizing_into(x, SCALE, THREADS, compile=count >= 16 * MIB)
    assert np.array_equal(client.quantize(x, ENCODING, out=out).data, peers["ONNX Runtime"]())
    ours = Side("ours", lambda: client.quantize(x, ENCODING, out=out))
    sides = (Side(n, call, 1.25 if n == "ONNX Runtime" else None) for n, call in peers.items())
    bench.compare(work, ours, *sides, output="given", rounds=15)


def scale_per_row(bench, client):
    if not bench.wants(work := "embedded, a computed scale per row of 768, 128 MiB"):
        return
    import torch

    @torch.compile
    def formula(x):
        scale = x.abs().amax(dim=1, keepdim=True) / 127
        return (x / scale).round().clamp(-128, 127).to(torch.int8), scale

    torch.set_num_threads(THREADS)
    x = gaussian(128 * MIB // 3072 * 3072).reshape(-1, 768)
    tensor, per_row = torch.from_numpy(x), qw.Encoding("int8", axis=0)
    # The compiler may multiply by a reciprocal, which moves a rare value by one code.
    difference = formula(tensor)[0].numpy() - client.quantize(x, per_row).data
    assert np.abs(difference).max() <= 1 and np.count_nonzero(difference) < x.size / 10_000
    ours = Side("ours", lambda: client.quantize(x, per_row))
    bench.compare(
        work, ours, Side("torch.compile", lambda: formula(tensor), 2), output="new", rounds=15
    )


def run(bench):
    with qw.Client.embedded(THREADS) as client:
        for compare in (new_result, into_out):
            for name, count in SIZES.items():
                compare(bench, client, name, count)
        scale_per_row(bench, client)
        to_8_bits(bench, client, "embedded", 3)
