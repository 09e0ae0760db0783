"""Normalizing and quantizing in one call of `Client.embedded()`, against numpy's formulas."""

import numpy as np
from harness import Side

import quantwire as qw

THREADS = 2
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
SCALE, ZERO_POINT = np.float32(0.0187), -14
ENCODING = qw.Encoding("int8", scale=SCALE, zero_point=ZERO_POINT)


def quantized(values):
    return np.clip(np.rint(values / SCALE) + ZERO_POINT, -128, 127).astype(np.int8, order="C")


def frame(bench, client, work, x, channel_axis, target):
    if not bench.wants(work):
        return
    mean, std = (a.reshape(-1, *[1] * (x.ndim - 1 - channel_axis)) for a in (MEAN, STD))

    def ours():
        return client.quantize(x, ENCODING, mean=MEAN, std=STD, channel_axis=channel_axis)

    def formula():
        # Of a transposed view, C order is numpy's quickest: its loops then run along whole planes.
        return quantized((x.astype(np.float32, order="C") - mean) / std)

    assert np.array_equal(ours().data, formula())
    bench.compare(work, Side("ours", ours), Side("numpy", formula, target), output="new", rounds=15)


def unit_length(bench, client):
    if not bench.wants(work := "unit length, the first 256 of 768 values, 20,000 vectors"):
        return
    x = np.random.default_rng(0).standard_normal((20_000, 768), np.float32)

    def ours():
        return client.quantize(x, ENCODING, size=(len(x), 256), unit_length=True)

    def formula():
        return quantized(x[:, :256] / np.linalg.norm(x[:, :256], axis=1, keepdims=True))

    # numpy's lengths are float32, which moves a rare value by one code.
    difference = ours().data - formula()
    assert np.abs(difference).max() <= 1 and np.count_nonzero(difference) < x.size / 10_000
    bench.compare(work, Side("ours", ours), Side("numpy", formula), output="new")


def run(bench):
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    with qw.Client.embedded(THREADS) as client:
        frame(bench, client, "frame, 224 x 224 x 3 uint8", pixels, 2, 5)
        frame(bench, client, "frame, the same transposed to NCHW", pixels.transpose(2, 0, 1), 0, 3)
        frame(bench, client, "frame, 224 x 224 x 3 float32", pixels.astype(np.float32), 2, None)
        unit_length(bench, client)
