"""The `faiss` and `sentence-transformers` profiles and the `bit` type, on real embeddings."""

import faiss
import numpy as np
import pytest
import samples
from runtimes import faiss_codes
from sentence_transformers import quantize_embeddings

CONSTANT = 7


@pytest.fixture(params=["ties", "embeddings"])
def vectors(request, embeddings, rng):
    """A few vectors to calibrate on, with one constant dimension, and many that leave its range."""
    seen = embeddings[::10].copy()
    seen[:, CONSTANT] = -0.01
    if request.param == "embeddings":
        return seen, embeddings
    low, high = seen.min(axis=0), seen.max(axis=0)
    steps = rng.integers(-3, 259, embeddings.shape)
    x = samples.beside(low + steps * ((high - low) / 255), rng)
    x[:, CONSTANT] += steps[:, CONSTANT]
    x[0], x[1] = np.inf, -np.inf
    return seen, x


def quantize_as_calibrated(client, seen, x, dtype, profile):
    encoding = client.calibrate(client.observe(seen, axis=1), dtype, profile=profile)
    q = client.quantize(x, encoding)
    assert q.report.clipped_low == (x < seen.min(axis=0)).sum() > 0
    assert q.report.clipped_high == (x > seen.max(axis=0)).sum() > 0
    return q


def test_faiss_codes_and_values_match(client, same, vectors):
    seen, x = vectors
    q = quantize_as_calibrated(client, seen, x, "uint8", "faiss")
    index = faiss_codes.trained_index(seen)
    same("faiss-cpu", q.data, index.sa_encode(x))
    with faiss_codes.scalar_code():
        same("faiss-cpu", client.dequantize(q), index.sa_decode(q.data))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_sentence_transformers_codes_match(client, same, vectors, dtype):
    seen, x = vectors
    q = quantize_as_calibrated(client, seen, x, dtype, "sentence-transformers")
    same(
        "sentence-transformers", q.data, quantize_embeddings(x, dtype, calibration_embeddings=seen)
    )


def test_computed_ranges_match(client, same, embeddings):
    q = client.quantize(embeddings, "int8", axis=1, profile="sentence-transformers")
    same("sentence-transformers", q.data, quantize_embeddings(embeddings, "int8"))
    assert q.report.clipped_low == q.report.clipped_high == 0


@pytest.mark.parametrize("width", [384, 381])
def test_bits_match(client, same, embeddings, width):
    x = embeddings[:, :width].copy()
    # FAISS packs rows of any width with >= 0, and real_to_binary with > 0.
    q = client.quantize(x, "bit", profile="faiss")
    same("faiss-cpu", q.data, faiss_codes.bits(x))

    x[0, :8] = 0, -0.0, 1e-45, -1e-45, np.inf, -np.inf, np.nan, -np.nan
    q = client.quantize(x, "bit", profile="sentence-transformers")
    same("sentence-transformers", q.data, quantize_embeddings(x, "ubinary"))
    same("sentence-transformers", q.data ^ 128, quantize_embeddings(x, "binary"))


def test_faiss_reads_and_writes_special_values_as_the_same_bits(client, same):
    x = np.float32([0, -0.0, 1e-45, -1e-45, np.inf, -np.inf, np.nan, -np.nan])
    codes, values = np.empty(1, np.uint8), np.empty_like(x)
    faiss.real_to_binary(x.size, faiss.swig_ptr(x), faiss.swig_ptr(codes))
    faiss.binary_to_real(x.size, faiss.swig_ptr(codes), faiss.swig_ptr(values))
    q = client.quantize(x, "bit", profile="faiss")
    same("faiss-cpu", q.data, codes)
    same("faiss-cpu", client.dequantize(q), values)


def test_a_faiss_index_of_our_codes_answers_as_its_own(client, same, embeddings):
    stored, queries = embeddings[200:], embeddings[:200]
    theirs = faiss_codes.trained_index(stored)
    theirs.add(stored)

    q = client.quantize(stored, "uint8", axis=1, profile="faiss")
    low, high = q.encoding.min, q.encoding.max
    ours = faiss.IndexScalarQuantizer(stored.shape[1], faiss.ScalarQuantizer.QT_8bit)
    faiss.copy_array_to_vector(np.concatenate([low, high - low]), ours.sq.trained)
    ours.is_trained = True
    ours.add_sa_codes(q.data)

    for found, wanted in zip(ours.search(queries, 10), theirs.search(queries, 10), strict=True):
        same("faiss-cpu", found, wanted)


def test_a_faiss_index_of_our_bits_answers_as_its_own(client, same, embeddings):
    stored, queries = embeddings[200:], faiss_codes.bits(embeddings[:200])
    theirs, ours = faiss.IndexBinaryFlat(384), faiss.IndexBinaryFlat(384)
    theirs.add(faiss_codes.bits(stored))
    ours.add(client.quantize(stored, "bit", profile="faiss").data.reshape(len(stored), -1))
    for found, wanted in zip(ours.search(queries, 10), theirs.search(queries, 10), strict=True):
        same("faiss-cpu", found, wanted)
