"""`mean`, `std` and `unit_length` as Python users give them. The conformance cases say more."""

import tracemalloc

import numpy as np
import pytest
from oracle import assert_same, codes

import quantwire as qw

FRAME = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
VALUES = (FRAME.astype(np.float32) - MEAN) / STD


def test_every_scale_gives_the_codes_of_normalizing_first(client):
    for scale in np.random.default_rng(1).uniform(0.005, 0.05, 500).astype(np.float32):
        q = client.quantize(FRAME, "int8", scale=scale, zero_point=-14, mean=MEAN, std=STD)
        assert_same(q.data, codes(VALUES, scale, -14))


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_planes_are_taken_from_any_view_of_a_frame(client, channels):
    frames = np.random.default_rng(2).integers(0, 256, (2, 300, 401, channels), np.uint8)
    for view in frames, frames[..., ::-1], frames[:, ::-2, 5:70], frames[:, :, :9], frames[:, :0]:
        planes = view.transpose(0, 3, 1, 2)
        assert_same(client.quantize(planes, "float32", mean=1).data, planes - np.float32(1))


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i8", "f2", "f4", "f8"])
def test_a_frame_of_any_type_and_layout_gives_the_same_values(tight_client, dtype):
    frame, given = FRAME.astype(dtype), {"mean": MEAN.tolist(), "std": tuple(STD)}
    assert_same(tight_client.quantize(frame, "float32", **given).data, VALUES)
    planes = tight_client.quantize(frame.transpose(2, 0, 1), "int8", channel_axis=0, **given)
    expected = tight_client.quantize(VALUES.transpose(2, 0, 1), "int8")
    assert_same(planes.data, expected.data)
    assert planes.encoding == expected.encoding
    seen = tight_client.observe(frame[::-1], axis=-1, **given)
    assert seen.to_json() == tight_client.observe(VALUES, axis=-1).to_json()


def test_an_array_that_changes_between_calls_is_read_again(client):
    mean, x = np.float32([1, 2]), np.float32([[5, 5]])
    assert client.quantize(x, "int8", scale=1, mean=mean).data.tolist() == [[4, 3]]
    mean[0] = 3
    assert client.quantize(x, "int8", scale=1, mean=mean).data.tolist() == [[2, 3]]
    assert client.quantize(x, "int8", scale=1, std=mean).data.tolist() == [[2, 2]]
    assert client.quantize(x, "int8", scale=1, mean=None, std=None).data.tolist() == [[5, 5]]


def test_a_mean_shaped_for_broadcasting_must_agree_with_the_channel_axis(client):
    cube, mean = FRAME[:3, :3], MEAN.reshape(3, 1, 1)
    with pytest.raises(qw.Error, match="give channel_axis=-3"):
        client.quantize(cube, "float32", mean=mean)
    for axis in (-3, 0):
        q = client.quantize(cube, "float32", mean=mean, channel_axis=axis)
        assert_same(q.data, cube - mean)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mean": []}, "mean is empty"),
        ({"std": np.ones((40, 3))}, "must run along one axis"),
        ({"mean": "imagenet"}, "mean has dtype"),
        ({"std": 1e-60}, "std is 0"),
        ({"mean": 0, "channel_axis": 1.0}, "channel_axis is 1.0"),
        ({"unit_length": 1}, "unit_length is 1"),
    ],
)
def test_a_bad_argument_is_named(client, given, message):
    with pytest.raises(qw.Error, match=message):
        client.quantize(FRAME, "int8", **given)
    with pytest.raises(qw.Error, match=message):
        client.observe(FRAME, **given)


def test_a_misspelled_keyword_is_blamed_on_the_call(client):
    with pytest.raises(TypeError, match=r"observe.*'means'"):
        client.observe(FRAME, means=MEAN)


def test_a_call_on_many_tensors_refuses_what_it_would_not_do(client):
    with pytest.raises(qw.Error, match="takes no unit_length"):
        client.quantize_many([VALUES, VALUES], "int8", unit_length=True)


def test_no_float_copy_of_a_frame_is_made():
    frame, out = np.zeros((256, 256, 3), np.uint8), np.empty((256, 256, 3), np.int8)
    with qw.Client.embedded() as client:
        tracemalloc.start()
        client.quantize(frame, "int8", scale=0.02, mean=MEAN, std=STD, out=out)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < frame.nbytes
