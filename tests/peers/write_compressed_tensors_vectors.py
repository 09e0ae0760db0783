"""Writes tests/vectors/compressed-tensors.jsonl.

It runs with tools/requirements/checkpoints.txt, since that package needs an older PyTorch.
"""

import numpy as np
import torch
from compressed_tensors.quantization import QuantizationArgs
from compressed_tensors.quantization.lifecycle.forward import quantize
from compressed_tensors.quantization.utils import calculate_qparams
from vector_files import vector, write

PROFILE = "compressed-tensors"
# The runtime's arguments, and our groups, for each scheme.
SCHEMES = {
    "int8": ({"num_bits": 8, "strategy": "channel"}, {"axis": 0}),
    "float8_e4m3fn": ({"num_bits": 8, "type": "float", "strategy": "channel"}, {"axis": 0}),
    "uint4": (
        {"num_bits": 4, "strategy": "group", "group_size": 16},
        {"axis": 1, "block_size": 16},
    ),
}


def raw(tensor):
    return tensor.contiguous().view(torch.uint8).numpy()


def vectors(rng):
    for source in ("bfloat16", "float16", "float32"):
        for dtype, (options, groups) in SCHEMES.items():
            x = rng.normal(0, 0.05, (5, 48))
            x[0], x[1], x[2] = 0, x[1] * 1e-5, x[2] * 1e-3
            x[3, :4] = -0.0, -6e-8, -1e-5, 300
            x = torch.from_numpy(x).to(getattr(torch, source))
            arguments = QuantizationArgs(**options)
            blocks = x.reshape(len(x), -1, groups.get("block_size", x.shape[1]))
            scale, _ = calculate_qparams(blocks.amin(2), blocks.amax(2), arguments)
            # As when it writes a checkpoint: adding a zero point of 0 would turn -0 into +0.
            codes = raw(quantize(x, scale, None, arguments, arguments.pytorch_dtype()))
            if dtype == "uint4":
                codes = codes + np.uint8(8)
                codes = codes[:, ::2] | codes[:, 1::2] << 4
            yield vector(
                *(PROFILE, "quantize", raw(x), {"dtype": source}, codes),
                {"dtype": dtype, **groups},
                x.shape,
                profile=PROFILE,
                expected_scale=scale.ravel().tolist(),
                **({"expected_zero_point": [8] * scale.numel()} if dtype == "uint4" else {}),
            )


if __name__ == "__main__":
    write(PROFILE, vectors)
