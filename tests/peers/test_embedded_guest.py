"""The embedded engine in one process with the libraries that its users have."""

import subprocess
import sys

import pytest

OURS = """
import numpy as np, quantwire as qw
client, x = qw.Client.embedded(2), np.random.default_rng(0).standard_normal(1 << 20, np.float32)
first = client.quantize(x, "int8").data
"""
THEIRS = """
import faiss, grpc, onnxruntime, pyarrow, torch
torch.ones(1 << 20).sum()
"""
AFTERWARDS = """
assert (client.quantize(torch.from_numpy(x), "int8").data == first).all()
tiny = x * np.float32(1e-39)
expected = client.quantize(tiny, "int8", scale=1e-40).data
assert torch.set_flush_denormal(True)
codes = qw.Client.embedded(2).quantize(tiny, "int8", scale=1e-40).data
assert expected.any() and (codes == expected).all()
assert not (tiny * np.float32(2)).any()
"""


@pytest.mark.parametrize("imports", [OURS + THEIRS, THEIRS + OURS], ids=["before", "after"])
def test_it_loads_beside_the_others_and_ignores_torchs_flushing(imports):
    subprocess.run([sys.executable, "-c", imports + AFTERWARDS], check=True, timeout=200)
