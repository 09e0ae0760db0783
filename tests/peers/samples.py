"""Inputs that sit on and beside rounding ties."""

import ml_dtypes
import numpy as np

# A little over a million values, in rows that every block size divides.
SHAPE = (2736, 384)
# Each MX type's elements, as numpy and as PyTorch name them.
MX_ELEMENTS = {
    "mxfp4": ("float4_e2m1fn", "float4_e2m1fn_x2"),
    "mxfp8_e4m3": ("float8_e4m3fn", "float8_e4m3fn"),
    "mxfp8_e5m2": ("float8_e5m2", "float8_e5m2"),
}


def beside(x, rng):
    """Each value as float32, moved by up to two places. Zeros stay."""
    x = np.asarray(x, np.float32)
    steps = rng.integers(-2, 3, x.shape, np.int32) * (x != 0)
    return (x.view(np.int32) + steps).view(np.float32)


def code_range(dtype):
    limits = ml_dtypes.iinfo(np.dtype(dtype))
    return int(limits.min), int(limits.max)


def levels(dtype):
    """Every finite value of a type, in order."""
    if "int" in dtype:
        low, high = code_range(dtype)
        return np.arange(low, high + 1, dtype=np.float64)
    kind = np.dtype(dtype)
    codes = np.arange(1 << ml_dtypes.finfo(kind).bits, dtype=f"u{kind.itemsize}")
    with np.errstate(invalid="ignore"):
        values = codes.view(kind).astype(np.float64)
    return np.unique(values[np.isfinite(values)])


def ties(values, rng, shape=SHAPE, beyond=True):
    """Points half way between neighbouring `values`, and a few outside them."""
    if beyond:
        step = values[-1] - values[-2]
        reach = step * np.array([1, 2, 30])
        values = np.concatenate([values[0] - reach[::-1], values, values[-1] + reach])
    return rng.choice((values[1:] + values[:-1]) / 2, shape)


def block_ties(values, block, rng, shape=SHAPE, powers_of_two=False):
    """Blocks that hold both ends of `values` and otherwise ties, each at a scale of its own."""
    x = ties(values, rng, shape, beyond=False).reshape(-1, block)
    exponents = rng.uniform(-12, 4, (len(x), 1))
    x[:, :2] = values[0], values[-1]
    x = rng.permuted(x, axis=1) * 2 ** (np.rint(exponents) if powers_of_two else exponents)
    return beside(x, rng).reshape(shape)


def expand(parameters, shape, axis=None, block_size=None):
    """Each element's own parameter."""
    if axis is None:
        return np.broadcast_to(parameters, shape)
    if block_size is None:
        return np.broadcast_to(np.expand_dims(parameters, 1 - axis), shape)
    return np.repeat(parameters, block_size, axis)[: shape[0], : shape[1]]


def group_shape(shape, axis=None, block_size=None):
    if axis is None:
        return ()
    if block_size is None:
        return (shape[axis],)
    return tuple(-(-n // block_size) if i == axis else n for i, n in enumerate(shape))


def hard_blocks(shape, rng):
    """Blocks of 256 in runs that are zero, constant or nearly so, of one sign, tied or have an
    outlier, at magnitudes from subnormal to the largest."""

    def magnitudes(count):
        ranges = [(-150, 127), (-150, -120), (-54, -44), (-30, 0), *[(-8, 4)] * 4]
        return 2 ** rng.uniform(*rng.choice(ranges, (count, 1)).transpose(2, 0, 1))

    def in_runs(length):
        x = rng.normal(size=(np.prod(shape) // length, length))
        constant = rng.normal(size=(len(x), 1))
        chosen = np.arange(length) == rng.integers(length, size=constant.shape)
        levels = 2 ** rng.integers(1, 9, constant.shape)
        kinds = [
            x,
            0 * x,
            constant,
            np.where(chosen, 1000, 1) * x,
            chosen * x,
            np.copysign(x, constant),
            np.copysign(constant, x),
            x * 2 ** rng.uniform(-40, 0, x.shape),
            rng.integers(-levels, levels + 1, x.shape) / 2,
            constant * (1 + x * 2 ** rng.uniform(-25, 0, constant.shape)),
            -abs(constant) * (1 + 2.0**-23 * rng.integers(0, 4, x.shape)),
        ]
        x = np.choose(rng.integers(len(kinds), size=constant.shape), kinds)
        x *= np.where(rng.random(constant.shape) < 0.1, np.minimum(magnitudes(len(x)), 1e3), 1)
        return x.reshape(-1, 256)

    forms = [in_runs(length) for length in (16, 32, 256)]
    x = np.choose(rng.integers(len(forms), size=(len(forms[0]), 1)), forms)
    return np.clip(x * magnitudes(len(x)), -3e38, 3e38).astype(np.float32).reshape(shape)


def importances(columns, rng):
    """Four experts' weights: ordinary, all equal, with unused columns, and far apart."""
    v = np.exp(rng.normal(size=(4, columns)) * [[1], [0], [1], [8]])
    v[2] *= (rng.random(columns) < 0.5) * np.repeat(rng.random(columns // 32) < 0.8, 32)
    return v.astype(np.float32)
