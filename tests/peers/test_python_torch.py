"""torch tensors as the arguments of the Python client."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch

import quantwire as qw

X = torch.randn(300, 200, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module", params=["stream", "shared", "embedded"])
def client(server, request):
    lane = request.param
    with (
        qw.Client.embedded()
        if lane == "embedded"
        else qw.Client(server.unix_address, lane=lane) as c
    ):
        yield c


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e5m2]
)
def test_a_tensor_of_any_float_type_and_layout_gives_the_codes_of_its_values(client, dtype):
    x = X.to(dtype)
    for view in (x, x.T, x[::2, 1::3], x[0, 0], x[:0], torch.nn.Parameter(x)):
        expected = (view.detach().float() / 0.25).round().clamp(-128, 127).to(torch.int8)
        assert torch.equal(torch.tensor(client.quantize(view, "int8", scale=0.25).data), expected)


def test_types_parameters_codes_and_out_may_all_be_torch(client):
    scale, zero_point = X.abs().amax(dim=1) / 100, torch.arange(300) % 5
    codes, values = torch.empty(X.shape, dtype=torch.int8), torch.empty(X.shape).bfloat16()
    fields = {"scale": scale, "zero_point": zero_point, "axis": 0, "profile": "pytorch"}
    client.quantize(X, torch.int8, out=codes, **fields)
    client.dequantize(qw.QuantizedTensor(codes, "int8", **fields), torch.bfloat16, out=values)
    expected = torch.fake_quantize_per_channel_affine(X, scale, zero_point.int(), 0, -128, 127)
    assert torch.equal(values, expected.bfloat16())


def test_a_contiguous_tensor_is_read_and_written_in_place(client):
    x, out = X.repeat(20, 1), torch.empty(6000, 200, dtype=torch.int8)
    client.quantize(x, "int8", scale=1, out=out)
    tracemalloc.start()
    try:
        q = client.quantize(x, "int8", scale=1, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert q.data.ctypes.data == out.data_ptr()
    assert q.report.lane != "embedded" or peak < 10_000


def test_a_bfloat16_tensor_keeps_its_bits(client):
    y = client.cast(X.bfloat16(), "float32")
    assert np.array_equal(y, X.numpy().astype(ml_dtypes.bfloat16).astype(np.float32))


@pytest.mark.parametrize("x", [X.to("meta"), X.to_sparse(), X.to(torch.complex64)])
def test_a_tensor_without_plain_values_in_memory_is_refused(client, x):
    with pytest.raises(ValueError, match=r"^x ") as caught:
        client.quantize(x, "int8")
    assert isinstance(caught.value, qw.Error)
