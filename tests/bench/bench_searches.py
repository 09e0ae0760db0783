"""The formats that search for their scales, beside ggml's quantizer, on one thread.

"ggml" is the one that llama-quantize calls, as conda-forge builds it for any x86-64. "ggml, native"
is a later release compiled for this processor, which fuses multiplies with adds and so writes other
bytes. Throughput counts the bytes of the float32 side.
"""

import numpy as np
from bench_kernels import FLOAT32, race, wanted
from kernel_shim.library import converter, gaussian, room_for
from native_ggml import compile_native

from peers.runtimes import ggml

SHAPE = (64, 4096)


def run(bench):
    x = gaussian(np.prod(SHAPE)).reshape(SHAPE) / 50
    weights = np.random.default_rng(0).lognormal(size=SHAPE[1]).astype(np.float32)
    for dtype in ggml.WEIGHTED:
        for importance in (None, weights) if dtype in ggml.SEARCHED else (weights,):
            work = f"to {dtype}{'' if importance is None else ' with importance'}, 1 MiB"
            if not wanted(bench, work):
                continue
            native = ggml.load_beside(compile_native())
            calls = {
                "ggml": ggml.chunk_quantizer(x, dtype, importance),
                "ggml, native": ggml.chunk_quantizer(x, dtype, importance, native),
            }
            options = {} if importance is None else {"importance": importance}

            def ours(isa, dtype=dtype, options=options):
                out = room_for(x.size, dtype)
                return converter(x, FLOAT32, out, {"dtype": dtype}, isa=isa, **options)

            race(bench, work, ours, calls, {}, "given", x.nbytes, {"ggml"})
