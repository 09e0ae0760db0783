"""Compares both backends of the Python client with the runtimes that its profiles name."""

import collections
import pydoc_data.topics
import re
import zlib
from importlib.metadata import version

import numpy as np
import pytest
import samples
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import quantwire as qw

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_compared = collections.Counter()
_largest = {}


@pytest.fixture(scope="session", params=["remote", "embedded"])
def client(server, request):
    remote = request.param == "remote"
    with qw.Client(server.unix_address) if remote else qw.Client.embedded() as connected:
        yield connected


@pytest.fixture(scope="session")
def model():
    """Every float tensor of all-MiniLM-L6-v2, by name."""
    path = hf_hub_download(MODEL, "model.safetensors")
    return {name: x for name, x in load_file(path).items() if x.dtype == np.float32}


@pytest.fixture(scope="session")
def weights(model):
    """Rows from all of the model's linear layers."""
    rows = np.concatenate([x.reshape(-1, 384) for n, x in model.items() if "dense.weight" in n])
    return np.ascontiguousarray(rows[:: len(rows) // samples.SHAPE[0]][: samples.SHAPE[0]])


@pytest.fixture(scope="session")
def encoder():
    from sentence_transformers import SentenceTransformer  # Takes seconds, and few tests need it.

    return SentenceTransformer(MODEL, device="cpu")


@pytest.fixture(scope="session")
def texts():
    """Different lines of prose, from the language reference that comes with Python."""
    lines = re.findall(r"^ *([A-Za-z].{40,})", "".join(pydoc_data.topics.topics.values()), re.M)
    return list(dict.fromkeys(lines))[: samples.SHAPE[0]]


@pytest.fixture(scope="session")
def embeddings(encoder, texts):
    x = encoder.encode(texts, batch_size=128)
    assert x.shape == samples.SHAPE
    return x


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=["ties", "weights"])
def scaled(request, weights, rng):
    """`scaled(dtype, axis=, block_size=)` gives values and the fields to quantize them with."""

    def make(dtype, zero_points=True, **groups):
        levels = samples.levels(dtype)
        shape = samples.group_shape(samples.SHAPE, **groups)
        scale = np.float32(rng.uniform(0.1, 0.3, shape) / levels[-1])
        fields = {"scale": scale, **groups}
        zero = 0
        if zero_points and "int" in dtype:
            fields["zero_point"] = rng.integers(*samples.code_range(dtype), shape, endpoint=True)
            zero = samples.expand(fields["zero_point"], samples.SHAPE, **groups)
        if request.param == "weights":
            return weights, fields
        steps = samples.ties(levels, rng) - zero
        return samples.beside(steps * samples.expand(scale, samples.SHAPE, **groups), rng), fields

    return make


@pytest.fixture
def same():
    """`same(package, ours, theirs)` asserts equal bytes, and counts them for the summary."""

    def check(package, ours, theirs):
        ours, theirs = (np.ascontiguousarray(a).reshape(-1).view(np.uint8) for a in (ours, theirs))
        assert ours.size == theirs.size > 0
        wrong = np.flatnonzero(ours != theirs)
        assert wrong.size == 0, f"at {wrong[:8]}: {ours[wrong[:8]]}, not {theirs[wrong[:8]]}"
        _compared[package] += ours.size

    return check


@pytest.fixture
def note():
    """`note(name, share)` keeps the largest share of each name for the summary."""
    return lambda name, share: _largest.update({name: max(share, _largest.get(name, share))})


def pytest_terminal_summary(terminalreporter):
    for name, share in _largest.items():
        terminalreporter.line(f"{name}: {share:.2%}")
    for package, count in sorted(_compared.items()):
        release = "from conda-forge" if package == "llama.cpp" else version(package)
        terminalreporter.line(f"{package} {release}: {count:,} bytes equal")
