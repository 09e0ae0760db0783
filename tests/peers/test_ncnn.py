"""The `ncnn` profile against ncnn's Quantize and Dequantize layers."""

import numpy as np
import pytest
import samples
from runtimes import ncnn_net

import quantwire as qw

each_grouping = pytest.mark.parametrize("groups", [{}, {"axis": 0}], ids=str)


@each_grouping
def test_codes_match(client, same, scaled, groups):
    x, fields = scaled("int8", zero_points=False, **groups)
    multiplier = 1 / fields["scale"]
    q = client.quantize(x, "int8", profile="ncnn", multiplier=multiplier, **groups)
    # ncnn's x86 vector code adds a half and truncates, which takes this one product to 1. Its
    # scalar code, which ends each row, gives 0, as the profile does.
    product = x * samples.expand(multiplier, x.shape, **groups)
    agreed = abs(product) != np.float32(0.49999997)
    same("ncnn", q.data[agreed], ncnn_net.quantize(x, np.ravel(multiplier))[agreed])


@each_grouping
def test_accumulators_match(client, same, rng, groups):
    shape = samples.group_shape(samples.SHAPE, **groups)
    codes = rng.integers(-(2**31), 2**31, samples.SHAPE, np.int32)
    codes >>= rng.integers(0, 28, samples.SHAPE, np.int32)
    scale, bias = np.float32(rng.uniform(1e-4, 1e-2, shape)), np.float32(rng.normal(size=shape))
    # Builds with FMA fuse the bias into the product, so it is tried where the product is exact.
    for s, b in (scale, 0 * bias), (np.float32(2 ** np.rint(np.log2(scale))), bias):
        q = qw.QuantizedTensor(codes, "int32", profile="ncnn", scale=s, offset=b, **groups)
        same("ncnn", client.dequantize(q), ncnn_net.dequantize(codes, np.ravel(s), np.ravel(b)))
