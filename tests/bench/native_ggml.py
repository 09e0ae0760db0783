"""ggml's quantizer, compiled for this processor from the source in $LLAMA_SOURCE_DIR."""

import functools
import os
import subprocess
from pathlib import Path

from harness import ROOT


@functools.cache
def compile_native():
    """The path of a library that, loaded first, replaces the quantizing functions of ggml's own."""
    ggml, library = Path(os.environ["LLAMA_SOURCE_DIR"], "ggml"), ROOT / "build" / "ggml-native.so"
    flags = "-O3", "-march=native", "-DNDEBUG", "-D_GNU_SOURCE", "-shared", "-fPIC"
    source = f"-I{ggml}/include", f"-I{ggml}/src", ggml / "src/ggml-quants.c"
    subprocess.run(["gcc", *flags, "-Wl,-Bsymbolic", *source, "-o", library, "-lm"], check=True)
    return library
