"""One layer through llm-compressor, by the steps of its `model_free_ptq`.

It runs with tools/requirements/checkpoints.txt, since that package needs an older PyTorch.
"""

import numpy as np
import torch
from compressed_tensors.compressors import compress_module, decompress_module
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from compressed_tensors.quantization import preset_name_to_scheme
from llmcompressor.entrypoints.model_free import lifecycle

# Our encoding for each of its schemes, under the profile "compressed-tensors".
SCHEMES = {
    "NVFP4A16": {"dtype": "nvfp4"},
    "MXFP4A16": {"dtype": "mxfp4"},
    "MXFP8A16": {"dtype": "mxfp8_e4m3"},
    "W4A16_ASYM": {"dtype": "uint4", "axis": 1, "block_size": 128, "symmetric": False},
}


def raw(tensor):
    return tensor.detach().contiguous().view(torch.uint8).numpy()


def as_float32(stored):
    """Stored scales. Those of the MX schemes are exponents."""
    if stored.dtype == torch.uint8:
        return np.ldexp(np.float32(1), stored.numpy().astype(np.int32) - 127)
    return stored.detach().float().numpy()


def round_trip(weight, scheme):
    """The bytes of the codes, our parameters by name, and the weight as it comes back."""
    layer = lifecycle.initialize_quantized_linear(
        weight, preset_name_to_scheme(scheme, ["Linear"]), "cpu"
    )
    lifecycle.calibrate_weight(layer)
    compress_module(layer)
    stored = layer.state_dict()
    codes = raw(stored["weight_packed" if "weight_packed" in stored else "weight"]).copy()
    parameters = {"scale": as_float32(stored["weight_scale"])}
    if "weight_global_scale" in stored:
        parameters["tensor_scale"] = as_float32(stored["weight_global_scale"])
    if "weight_zero_point" in stored:
        shape = stored["weight_scale"].shape
        parameters["zero_point"] = unpack_from_int32(stored["weight_zero_point"], 4, shape, 0)
        parameters["zero_point"] = parameters["zero_point"].numpy() + 8
    decompress_module(layer)
    return codes, parameters, layer.weight.detach()
