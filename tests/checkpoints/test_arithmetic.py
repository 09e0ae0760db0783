"""The profile "compressed-tensors" and nvfp4 against llm-compressor, on ties and hard blocks."""

import subprocess
import zlib

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from peers import samples
from peers.runtimes import llm_compressor
from peers.runtimes.llm_compressor import raw

SHAPE = (1024, 1024)
FLAGS = {"axis": "--axis={}", "block_size": "--block-size={}", "symmetric": "--no-symmetric"}


def sample(kind, source, rng):
    if kind == "weights":
        return rng.standard_t(4, SHAPE) * 0.02
    if kind == "small weights":  # Their tensor scale overflows float16.
        return rng.normal(size=SHAPE) * 2 ** rng.uniform(-26, -9, (SHAPE[0], 1))
    if kind == "ties":
        return samples.block_ties(samples.levels("float4_e2m1fn"), 16, rng, SHAPE, True)
    # Further out, the runtime's scales are infinite.
    largest = torch.finfo(getattr(torch, source)).max / 4
    return samples.hard_blocks(SHAPE, rng).clip(-largest, largest)


@pytest.fixture
def convert(bin_dir, tmp_path):
    """`convert(x, *flags)` gives the stored arrays, and x as it comes back in `back`."""

    def run(x, *flags, back):
        files = [tmp_path / f"{name}.safetensors" for name in "xqy"]
        save_file({"x": x}, files[0])
        for arguments in ("quantize", *files[:2], *flags), ("dequantize", *files[1:], "--to", back):
            subprocess.run([bin_dir / "quantwire", *arguments], check=True)
        return load_file(files[1]), load_file(files[2])["x"]

    return run


@pytest.mark.parametrize("kind", ["weights", "small weights", "ties", "hard blocks"])
@pytest.mark.parametrize("source", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("scheme", llm_compressor.SCHEMES)
def test_a_layer_has_its_bytes_both_ways(convert, request, scheme, source, kind):
    rng = np.random.default_rng(zlib.crc32(request.node.name.encode()))
    x = torch.from_numpy(sample(kind, source, rng)).to(getattr(torch, source))
    codes, parameters, values = llm_compressor.round_trip(x, scheme)

    encoding = llm_compressor.SCHEMES[scheme]
    flags = [flag.format(encoding[name]) for name, flag in FLAGS.items() if name in encoding]
    # A type of its own is the same under the default profile, which works in float32.
    if (scheme, source) != ("NVFP4A16", "float32"):
        flags.append("--profile=compressed-tensors")
    back = str(values.dtype).removeprefix("torch.")
    stored, ours = convert(x, "--to", encoding["dtype"], *flags, back=back)

    assert stored.keys() == {"x", *(f"x:{name}" for name in parameters)}
    for name, theirs in parameters.items():
        mine = stored[f"x:{name}"]
        mine = mine.numpy() if name == "zero_point" else llm_compressor.as_float32(mine)
        np.testing.assert_array_equal(mine.ravel(), theirs.ravel(), name)
    np.testing.assert_array_equal(raw(stored["x"]).ravel(), codes.ravel())
    np.testing.assert_array_equal(raw(ours), raw(values))
