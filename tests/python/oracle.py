"""The `onnx` profile in plain numpy, and helpers for tests of the Python client."""

import os
import subprocess
import sys
import textwrap
import time

import numpy as np

RANGES = {
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
    "uint16": (0, 65535),
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int2": (-2, 1),
    "uint2": (0, 3),
}


def gaussian(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def rounded(x, scale, zero_point=0):
    with np.errstate(all="ignore"):
        return np.rint(np.asarray(x).astype(np.float32) / np.float32(scale)) + zero_point


def codes(x, scale, zero_point=0, dtype="int8"):
    low, high = RANGES[dtype]
    return np.clip(np.nan_to_num(rounded(x, scale, zero_point), nan=low), low, high).astype(int)


def assert_same(actual, expected):
    """Equal in shape and in every value, without broadcasting."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_array_equal(actual, expected)


def eventually(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.01)


def start_python(code, *arguments, **options):
    """Runs a script in a fresh interpreter, for what must not happen to pytest's own."""
    preamble = "import os, sys, numpy as np, quantwire as qw\n"
    command = [sys.executable, "-c", preamble + textwrap.dedent(code), *map(os.fspath, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def run_python(code, *arguments, **options):
    with start_python(code, *arguments, **options) as process:
        try:
            output, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 0
    return output
