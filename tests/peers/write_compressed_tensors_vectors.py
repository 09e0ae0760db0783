"""Writes tests/vectors/compressed-tensors.jsonl.

It runs with tools/requirements/checkpoints.txt, since that package needs an older PyTorch.
"""

import numpy as np
import torch
from compressed_tensors.quantization import QuantizationArgs
from compressed_tensors.quantization.lifecycle.forward import quantize
from compressed_tensors.quantization.utils import calculate_qparams
from runtimes import llm_compressor
from runtimes.llm_compressor import raw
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


def symmetric_vectors(rng):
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


def block_vectors(rng):
    for source in ("bfloat16", "float16", "float32"):
        for scheme, to in llm_compressor.SCHEMES.items():
            x = rng.normal(0, 0.05, (2, 128))
            x[0, :32], x[0, 32:64], x[0, 64:96] = 0, x[0, 32:64] * 4e-4, abs(x[0, 64:96])
            x[1, :3], x[1, 32] = (-0.0, -6e-8, 9), 0.22
            x = torch.from_numpy(x).to(getattr(torch, source))
            codes, parameters, values = llm_compressor.round_trip(x, scheme)
            flat = {name: array.ravel().tolist() for name, array in parameters.items()}
            expected = {f"expected_{name}": array for name, array in flat.items()}
            more = {"shape": x.shape, "profile": PROFILE}
            yield vector(
                PROFILE, "quantize", raw(x), {"dtype": source}, codes, to, **more, **expected
            )
            if source == "bfloat16":
                back = {"dtype": source}
                yield vector(PROFILE, "dequantize", codes, to | flat, raw(values), back, **more)


def vectors(rng):
    yield from symmetric_vectors(rng)
    yield from block_vectors(rng)


if __name__ == "__main__":
    write(PROFILE, vectors)
