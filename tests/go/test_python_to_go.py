"""What Python quantizes, Go reads from its bytes alone."""

import re
import subprocess
from pathlib import Path

import numpy as np

import quantwire as qw

MODULE = Path(__file__).resolve().parents[2] / "client" / "go"
PACKED = {"int4", "uint4", "int2", "uint2", "float4_e2m1fn", "mxfp4", "nf4", "bit"}
GROUPS = [
    {},
    {"axis": -1, "symmetric": False},
    {"axis": 1, "block_size": 16, "scale_dtype": "float16"},
    {"block_shape": (2, 7), "scale_dtype": "bfloat16"},
]


def tensors_of(client, dtype):
    random = np.random.default_rng(0)
    x = random.standard_normal((3, 192), np.float32)
    odd = x[:, :45]
    if dtype == "int32":
        codes = random.integers(-(2**31), 2**31, (3, 45), np.int32)
        yield qw.QuantizedTensor(codes, dtype, scale=[1, 0.5, 3], offset=[0.25, 0, -1], axis=0)
    elif dtype in {"float64", "float32"}:
        yield qw.QuantizedTensor(odd.astype(dtype), dtype)
    elif dtype in {"float16", "bfloat16"}:
        yield qw.QuantizedTensor(client.cast(odd, dtype), dtype)
    elif "int" in dtype:
        yield from (client.quantize(odd, dtype, **groups) for groups in GROUPS)
    elif re.match(r"float[48]_", dtype):
        yield from (client.quantize(odd, dtype, **g | {"symmetric": None}) for g in GROUPS)
    elif dtype == "bit":
        yield from (client.quantize(odd, dtype, profile=profile) for profile in (None, "faiss"))
    else:
        yield client.quantize(x, dtype)
    if dtype == "uint8":
        for profile in "faiss", "sentence-transformers":
            yield client.quantize(odd, dtype, profile=profile, axis=1)
    if dtype == "int8":
        yield client.quantize(odd, dtype, profile="ncnn", axis=0)
        # This profile dequantizes to other bytes than the default does.
        yield qw.QuantizedTensor(
            np.full(19, 3, dtype), dtype, scale=0.1, zero_point=3, profile="one-neon"
        )


def test_every_type_makes_the_trip_from_python_to_go(server, tmp_path):
    with qw.Client(server.address) as client:
        tensors = {
            f"{dtype}-{index}": q
            for dtype in client.capabilities().types
            for index, q in enumerate(tensors_of(client, dtype))
        }
        values = {name: client.dequantize(q, "float32") for name, q in tensors.items()}
    assert {q.dtype for q in tensors.values()} > PACKED
    for name, q in tensors.items():
        (tmp_path / name).write_bytes(q.to_bytes())

    files = [tmp_path / name for name in tensors]
    subprocess.run(["go", "run", "./internal/trip", server.address, *files], cwd=MODULE, check=True)

    for name, q in tensors.items():
        assert (tmp_path / f"{name}.values").read_bytes() == values[name].tobytes(), name
        again = qw.QuantizedTensor.from_bytes((tmp_path / f"{name}.again").read_bytes())
        assert again.to_bytes() == q.to_bytes(), name
        if q.dtype in PACKED:
            assert (tmp_path / f"{name}.codes").read_bytes() == q.unpack().tobytes(), name
