"""The main job, as a user of an installed package runs it: main_job.py [ADDRESS | embedded]."""

import sys

import numpy as np

import quantwire as qw

# Large enough to be cut into chunks, or to take the shared-memory lane.
REPEATS = 500_000

if sys.argv[1:] == ["embedded"]:
    client = qw.Client.embedded()
else:
    client = qw.Client(sys.argv[1]) if sys.argv[1:] else qw.Client.local()

with client:
    values = np.tile(np.float32([-100, -0.75, 0.25, 1.5, 100]), REPEATS)
    quantized = client.quantize(values, "int8", scale=0.5)
    restored = client.dequantize(quantized, "float32")
    with np.testing.assert_raises_regex(ValueError, "scale"):
        client.quantize(values, "int8", scale=0)

np.testing.assert_array_equal(quantized.data, np.tile([-128, -2, 0, 3, 127], REPEATS))
np.testing.assert_array_equal(restored, np.tile([-64, -1, 0, 1.5, 63.5], REPEATS))
assert quantized.report.clipped_high == REPEATS
print(f"{quantized.report.count} values went to int8 and back, by {qw.__file__}")
