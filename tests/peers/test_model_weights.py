"""A whole real model through the Python client, remote and embedded, against ONNX Runtime."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import quantwire as qw
from peers.runtimes import ort


@pytest.fixture(scope="module")
def weights():
    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    tensors = {name: x for name, x in load_file(path).items() if x.dtype == np.float32}
    assert sum(x.size for x in tensors.values()) == 22_713_216
    return tensors


@pytest.mark.parametrize("axis", [None, 0, -1], ids=["tensor", "first axis", "last axis"])
@pytest.mark.parametrize(
    ("dtype", "lane"), [("int8", "stream"), ("uint8", "shared"), ("int8", None)]
)
def test_every_weight_of_minilm_equals_onnx_runtime(server, weights, dtype, lane, axis):
    groups = {} if axis is None else {"axis": axis}
    with qw.Client(server.unix_address, lane=lane) if lane else qw.Client.embedded() as client:
        for name, x in weights.items():
            q = client.quantize(x, dtype, **groups)
            parameters = dtype, q.scale, q.zero_point
            codes = ort.quantizer(x, np.empty_like(q.data), *parameters, **groups)()
            assert q.data.tobytes() == codes.tobytes(), name
            values = ort.dequantizer(codes, np.empty_like(x), *parameters, **groups)()
            assert client.dequantize(q).tobytes() == values.tobytes(), name
            # Agreeing on a useless scale would prove little.
            assert np.abs(values - x).max() <= np.abs(x).max() / 250, name
