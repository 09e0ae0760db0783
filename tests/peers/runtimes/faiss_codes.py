"""FAISS's 8-bit scalar quantizer and its sign bits."""

import contextlib

import faiss
import numpy as np


def trained_index(x):
    index = faiss.IndexScalarQuantizer(x.shape[1], faiss.ScalarQuantizer.QT_8bit)
    index.train(x)
    return index


def bits(x):
    codes = np.empty((len(x), (x.shape[1] + 7) // 8), np.uint8)
    faiss.fvecs2bitvecs(faiss.swig_ptr(x), faiss.swig_ptr(codes), x.shape[1], len(x))
    return codes


@contextlib.contextmanager
def scalar_code():
    """Keeps FAISS from its vector code, which fuses the last step of decoding."""
    level = faiss.SIMDConfig.get_level()
    faiss.SIMDConfig.set_level(faiss.SIMDLevel_NONE)
    try:
        yield
    finally:
        faiss.SIMDConfig.set_level(level)
