"""Ranges in place of scales, and one bit a value."""

import numpy as np
import pytest
from oracle import assert_same, gaussian

import quantwire as qw

X = gaussian((400, 45))


def faiss_codes(x, low, high):
    return (255 * np.clip((x - low) / (high - low), 0, 1)).astype(np.uint8)


@pytest.mark.parametrize("axis", [0, 1])
def test_ranges_are_computed_given_or_calibrated(tight_client, tmp_path, axis):
    low, high = X.min(1 - axis), X.max(1 - axis)
    computed = tight_client.quantize(X, "uint8", axis=axis, profile="faiss")
    assert_same((computed.encoding.min, computed.encoding.max), (low, high))
    assert computed.scale is None
    ends = (np.expand_dims(end, 1 - axis) for end in (low, high))
    assert_same(computed.data, faiss_codes(X, *ends))

    statistics = tight_client.observe(X, axis=axis)
    tight_client.calibrate(statistics, "uint8", profile="faiss").save(tmp_path / "e.json")
    given = qw.Encoding("uint8", profile="faiss", axis=axis, min=low, max=high)
    assert qw.Encoding.load(tmp_path / "e.json") == given == computed.encoding
    q = qw.QuantizedTensor.from_bytes(tight_client.quantize(X, given).to_bytes())
    assert_same(q.data, computed.data)
    assert np.abs(tight_client.dequantize(q) - X).max() < (high - low).max() / 500


def test_values_outside_the_range_and_in_constant_dimensions_are_counted(client):
    x = [[-1, 2], [0.5, 3], [2, 1]]
    q = client.quantize(x, "uint8", profile="faiss", axis=1, min=[0, 2], max=[1, 2])
    assert q.data.tolist() == [[0, 0], [127, 0], [255, 0]]
    assert (q.report.clipped_low, q.report.clipped_high) == (2, 2)


@pytest.mark.parametrize(("profile", "order"), [(None, "big"), ("faiss", "little")])
@pytest.mark.parametrize(
    "shape", [(400, 45), (5, 7, 16), (3000, 1), (13,), (0, 9), (4, 0)], ids=str
)
def test_bits_have_a_row_of_bytes_for_each_row(tight_client, shape, profile, order):
    x = gaussian(shape)
    packed = np.packbits(x > 0, axis=-1, bitorder=order)
    for q in (
        tight_client.quantize(x, "bit", profile=profile),
        tight_client.quantize(x, "bit", profile=profile, out=np.empty(packed.size, np.uint8)),
        qw.QuantizedTensor(packed.tobytes(), "bit", shape, profile=profile),
    ):
        q = qw.QuantizedTensor.from_bytes(q.to_bytes()) if q.report is None else q
        assert_same(q.data, packed)
        assert_same(q.unpack(), x > 0)
        assert_same(tight_client.dequantize(q), np.where(x > 0, 1, -1))


def test_a_scalar_takes_one_byte_and_bits_of_the_wrong_length_are_refused(client):
    q = client.quantize(0.5, "bit")
    assert (q.data.tolist(), q.unpack().tolist()) == ([128], 1)
    with pytest.raises(ValueError, match=r"data has 3 bytes, but shape \[2, 9\] needs 4"):
        qw.QuantizedTensor(bytes(3), "bit", (2, 9))
