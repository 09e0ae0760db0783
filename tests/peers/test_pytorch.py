"""The `pytorch` and `pytorch-eager` profiles, PyTorch's observers and its casts."""

import platform

import numpy as np
import pytest
import samples
import torch
import torch.ao.quantization.fx._decomposed  # Registers the export flow's operators.
from torch.ao.quantization.observer import PerChannelMinMaxObserver

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
exported = torch.ops.quantized_decomposed


def raw(tensor):
    return tensor.contiguous().view(torch.uint8).numpy()


def parameters(fields):
    scale, zero_point = torch.tensor(fields["scale"]), torch.tensor(fields["zero_point"])
    if "axis" in fields:
        return scale, zero_point, fields["axis"]
    return scale.item(), zero_point.item()


@pytest.mark.parametrize("groups", [{}, {"axis": 0}, {"axis": 1}], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int4", "uint4"])
def test_export_flow_matches(client, same, scaled, dtype, groups):
    x, fields = scaled(dtype, **groups)
    q = client.quantize(x, dtype, profile="pytorch", **fields)
    form = "per_channel" if groups else "per_tensor"
    holder = getattr(torch, dtype.replace("4", "8"))
    arguments = *parameters(fields), *samples.code_range(dtype), holder
    codes = getattr(exported, f"quantize_{form}")(torch.from_numpy(x), *arguments)
    same("torch", q.unpack(), raw(codes))
    # The operator subtracts the zero point in the codes' own type, which wraps or is refused.
    wide = *arguments[:-1], torch.int32
    values = getattr(exported, f"dequantize_{form}")(codes.to(torch.int32), *wide)
    same("torch", client.dequantize(q), raw(values))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="eager mode has another rule on Arm")
@pytest.mark.parametrize("groups", [{}, {"axis": 0}, {"axis": 1}], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_eager_mode_matches(client, same, scaled, dtype, groups):
    x, fields = scaled(dtype, **groups)
    profile = "pytorch-eager" if torch.__version__ < "2.14" else "pytorch"
    q = client.quantize(x, dtype, profile=profile, **fields)
    quantize = torch.quantize_per_channel if groups else torch.quantize_per_tensor
    theirs = quantize(torch.from_numpy(x), *parameters(fields), getattr(torch, f"q{dtype}"))
    same("torch", q.data, raw(theirs.int_repr()))
    same("torch", client.dequantize(q), raw(theirs.dequantize()))


def test_biases_match(client, same, rng):
    scale = np.float32(rng.uniform(1e-7, 1e-4, 64))
    x = np.float32(rng.standard_normal((64, 4096)))
    q = client.quantize(x, "int32", profile="pytorch", axis=0, scale=scale)
    arguments = torch.from_numpy(scale), torch.zeros(64, dtype=torch.int32), 0, -(2**31), 2**31 - 1
    codes = exported.quantize_per_channel(torch.from_numpy(x), *arguments, torch.int32)
    same("torch", q.data, raw(codes))


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_computed_scales_match_the_observer(client, same, weights, dtype, symmetric):
    x = weights.reshape(-1, 4).copy()
    x[0], x[1], x[2] = 0, 1e-9, [-127.5, 127.5, 0, 0]
    scheme = torch.per_channel_symmetric if symmetric else torch.per_channel_affine
    observer = PerChannelMinMaxObserver(dtype=getattr(torch, dtype), qscheme=scheme)
    observer(torch.from_numpy(x))
    scale, zero_point = observer.calculate_qparams()
    q = client.quantize(x, dtype, axis=0, profile="pytorch", symmetric=symmetric)
    same("torch", q.scale, raw(scale))
    same("torch", np.broadcast_to(q.zero_point, len(x)), raw(zero_point.int()))


@pytest.mark.parametrize(
    "dtype",
    ["float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"],
)
def test_casts_match(client, same, weights, rng, dtype):
    ties = samples.ties(samples.levels(dtype), rng, beyond=dtype != "bfloat16")
    x = np.concatenate([samples.beside(ties, rng), weights])
    # Of PyTorch's casts, only this one saturates.
    options = {"saturate": dtype == "float8_e4m3fn"} if "8" in dtype else {}
    codes = client.cast(x, dtype, **options)
    theirs = torch.from_numpy(x).to(getattr(torch, dtype))
    same("torch", codes, raw(theirs))
    numbers = ~theirs.float().isnan()
    same("torch", client.cast(codes, "float32")[numbers.numpy()], raw(theirs.float()[numbers]))
