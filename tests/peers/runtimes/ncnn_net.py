"""Runs one Quantize or Dequantize layer in ncnn."""

import tempfile
from pathlib import Path

import ncnn
import numpy as np


def _run(layer, parameters, weights, x):
    net = ncnn.Net()
    # Otherwise ncnn narrows the floats, or interleaves the rows, on the way in.
    net.opt.use_fp16_storage = net.opt.use_bf16_storage = net.opt.use_packing_layout = False
    net.opt.num_threads = 1
    net.load_param_mem(f"7767517\n2 2\nInput in 0 1 x\n{layer} layer 1 1 x y {parameters}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.bin")
        np.concatenate(weights, dtype=np.float32).tofile(path)
        net.load_model(str(path))
    with net.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(x).clone())
        # Type 1 leaves the result as the layer wrote it.
        status, y = extractor.extract("y", type=1)
        assert status == 0
        return np.array(y)


def quantize(x, multiplier):
    return _run("Quantize", f"0={multiplier.size}", [multiplier], x).view(np.int8)


def dequantize(codes, scale, bias):
    return _run("Dequantize", f"0={scale.size} 1={bias.size}", [scale, bias], codes.view("f4"))
