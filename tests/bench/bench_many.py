"""Lists of small tensors, from Python over a Unix socket. Each peer is one tensor in a call."""

import math

import numpy as np
from harness import Side

import quantwire as qw
from conftest import Server

# Clips 1% of a standard normal distribution.
SCALE = np.float32(2.576 / 127.5)


def compare(bench, client):
    x = np.random.default_rng(0).standard_normal(200 * 768, np.float32)
    vectors = list(x.reshape(-1, 768))
    for name, to in (("given", qw.Encoding("int8", scale=SCALE)), ("computed", "int8")):
        bench.compare(
            f"Python, 200 tensors of 768 floats, {name} scales",
            Side("ours", lambda to=to: client.quantize_many(vectors, to)),
            Side("200 calls", lambda to=to: [client.quantize(v, to) for v in vectors], 10),
            output="new",
            rounds=15,
        )
    qs = client.quantize_many(vectors, "int8")
    bench.compare(
        "Python, 200 tensors of 768 codes, dequantized",
        Side("ours", lambda: client.dequantize_many(qs)),
        Side("200 calls", lambda: [client.dequantize(q) for q in qs], 10),
        output="new",
        rounds=15,
    )
    # A detector's boxes, classes, scores and count.
    outputs = [
        x[: math.prod(shape)].reshape(shape) for shape in ((1, 100, 4), (1, 100), (1, 100), (1,))
    ]
    targets = [qw.Encoding("int8", scale=SCALE * (1 + i), zero_point=i) for i in range(4)]
    four = client.quantize_many(outputs, targets)
    for name, together, one in (
        (
            "quantized",
            lambda: client.quantize_many(outputs, targets),
            lambda: client.quantize(outputs[0], targets[0]),
        ),
        ("dequantized", lambda: client.dequantize_many(four), lambda: client.dequantize(four[0])),
    ):
        work = f"Python, four small tensors, {name}"
        bench.compare(
            work, Side("ours", together), Side("one tensor", one, 1 / 1.3), output="new", rounds=31
        )


def run(bench):
    server = Server()
    try:
        with qw.Client(server.unix_address) as client:
            compare(bench, client)
    finally:
        server.stop()
