"""float32 to int8 and back as other libraries do it, each as a call by the library's name."""

import warnings

import numpy as np

from peers.runtimes import ort


def torch_with(threads):
    import torch  # Takes seconds, and many rows do without it.

    warnings.filterwarnings("ignore", ".*quantize_per_(tensor|channel)")
    torch.set_num_threads(threads)
    return torch


def compiled(formula, *arrays, threads, out=None):
    """A call of `formula` under `torch.compile`. It returns new tensors, or writes into `out`."""
    torch = torch_with(threads)
    # What it compiles holds the thread count, and it would give up on a formula after a few shapes.
    torch.compiler.reset()
    tensors = [torch.as_tensor(array) for array in arrays]
    if out is None:
        fused = torch.compile(formula, dynamic=False, fullgraph=True)
        return lambda: fused(*tensors)

    def into(target, *tensors):
        result = formula(*tensors)
        target.copy_(result)

    kind = formula(*(t[:1] if t.ndim and len(t) == len(tensors[0]) else t for t in tensors)).dtype
    target = torch.from_numpy(out).view(kind).reshape(*tensors[0].shape[:-1], -1)
    fused = torch.compile(into, dynamic=False, fullgraph=True)
    return lambda: (fused(target, *tensors), out)[1]


def to_int8(x, scale):
    return (x / scale).round().clamp(-128, 127).char()


def quantizing_anew(x, scale, threads, axis=None, compile=True):
    """Each makes a new result. A scale for each index of an `axis` is for the last."""
    torch = torch_with(threads)
    tensor, scales = torch.from_numpy(x), torch.tensor(scale, dtype=torch.float64)
    zero_points = torch.zeros(scales.shape, dtype=torch.int64)
    groups = {} if axis is None else {"axis": axis}

    def pytorch():
        if groups:
            return torch.quantize_per_channel(tensor, scales, zero_points, axis, torch.qint8)
        return torch.quantize_per_tensor(tensor, float(scale), 0, torch.qint8)

    calls = {
        "ONNX Runtime": ort.allocating_quantizer(x, "int8", scale, threads=threads, **groups),
        "PyTorch": pytorch,
        "numpy": lambda: np.clip(np.rint(x / scale), -128, 127).astype(np.int8),
    }
    if compile:
        calls["torch.compile"] = compiled(to_int8, x, scale, threads=threads)
    return calls


def quantizing_into(x, scale, threads, compile=True):
    """Each writes into an array of its own. PyTorch's quantizer takes none."""
    codes, steps = (np.ones(x.shape, kind) for kind in (np.int8, np.float32))

    def in_place():
        np.clip(np.rint(np.divide(x, scale, steps), steps), -128, 127, steps)
        np.copyto(codes, steps, "unsafe")
        return codes

    calls = {
        "ONNX Runtime": ort.quantizer(x, codes.copy(), "int8", scale, threads=threads),
        "numpy": in_place,
    }
    if compile:
        calls["torch.compile"] = compiled(to_int8, x, scale, threads=threads, out=codes.copy())
    return calls
