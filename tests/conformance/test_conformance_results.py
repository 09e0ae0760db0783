"""The bytes, parameters and reports that every client gives."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from cases import (
    INF,
    INT8,
    NAN,
    TENTH,
    TESTS,
    each,
    each_size,
    importance,
    label,
    noise,
    pixels,
    works,
)
from driven import Tensor, tensor


@each("path", sorted((TESTS / "vectors").glob("*.jsonl")), ids=lambda path: path.stem)
def test_each_vector_gives_its_bytes(tight, path):
    def encoding(fields):
        return fields | {k: [v] for k, v in fields.items() if k == "zero_point" and np.isscalar(v)}

    for vector in map(json.loads, path.read_text().splitlines()):
        source, to = encoding(vector["from"]), encoding(vector["to"])
        if profile := vector.get("profile"):
            (source if vector["op"] == "dequantize" else to)["profile"] = profile
        x = Tensor(vector["shape"], source, bytes.fromhex(vector["input"]))
        options = {name: vector[name] for name in ("begin", "size", "importance") if name in vector}
        result = tight.convert(vector["op"], x, to, **options)
        assert result.data.hex() == vector["expected"], vector["name"]
        for name in ("scale", "zero_point", "tensor_scale"):
            if expected := vector.get(f"expected_{name}"):
                computed = np.broadcast_to(result.encoding[name], len(expected))
                assert computed.tolist() == np.float32(expected).tolist(), vector["name"]


@each(
    ("fields", "codes"),
    [
        ({"profile": "ra8", "scale": [1]}, [-3, 1, 3, 127]),
        ({"profile": "ncnn", "multiplier": [2]}, [-5, 2, 5, 127]),
        ({"scale": [1], "zero_point": [-7]}, [-9, -6, -5, 127]),
        ({"scale": [1], "offset": [0.5]}, [-3, 0, 2, 127]),
        ({"scale": [1], "clamp": [0, 6]}, [0, 1, 2, 6]),
        ({"scale": [0.5, 10], "axis": 1}, [-5, 0, 5, 100]),
        ({"scale": [0.5, 10], "axis": 1, "block_size": 2}, [-5, 2, 0, 100]),
        ({"scale": [0.5, 10], "block_shape": [1, 0]}, [-5, 2, 0, 100]),
        ({"dtype": "float8_e4m3fn", "scale": [1], "saturate": False}, [-62, 56, 66, 127]),
        ({"profile": "sentence-transformers", "min": [-3], "max": [252]}, [-128, -124, -123, 127]),
        # As a bfloat16 the scale is 1, which puts 2.5 on a tie.
        ({"scale": [1 - 2**-12], "scale_dtype": "bfloat16"}, [-2, 1, 2, 127]),
    ],
    ids=label,
)
def test_each_field_of_an_encoding_takes_effect_and_comes_back(c, fields, codes):
    q = c.quantize(tensor([[-2.5, 1], [2.5, 1000]]), INT8 | fields)
    assert q.values("int8") == codes
    assert q.encoding == {"dtype": "int8", "profile": "onnx"} | fields


def test_computed_parameters_come_back(c):
    q = c.quantize(tensor([0, 255]), INT8 | {"symmetric": False})
    assert (q.values(), q.encoding["scale"], q.encoding["zero_point"]) == ([-128, 127], [1], [-128])


@each("profile", ["onnx", "compressed-tensors"])
@each("rows", [1, 4096])
def test_nvfp4_has_the_tensor_scale_of_all_its_rows_in_one_pass_or_two(
    tight, directly, profile, rows
):
    values, to = noise(rows, 64), {"dtype": "nvfp4", "profile": profile}
    values[-1, -1] = -21
    x = tensor(values, "float16")
    q = tight.quantize(x, to)
    assert q.encoding["tensor_scale"] == pytest.approx([6 * 448 / 21])
    assert q == directly(x, to)
    assert q == tight.quantize(x, to | {"tensor_scale": q.encoding["tensor_scale"]})
    assert q == tight.load_tensor(tight.save_tensor(q))
    assert tight.dequantize(q).values() == pytest.approx(values.ravel(), abs=21 / 6)


def test_calibration_gives_nvfp4_one_tensor_scale_however_many_groups(tight):
    x = tensor(noise(1024, 256))
    to = tight.calibrate(tight.observe(x), {"dtype": "nvfp4"})
    assert "scale" not in to
    whole = tight.quantize(x, {"dtype": "nvfp4"}).encoding
    assert tight.calibrate(tight.observe(x, {"axis": -1, "block_size": 16}), to) == whole


def test_the_report_counts_and_measures_on_request(c):
    counts = {"count": 5, "clipped_low": 1, "clipped_high": 2, "nan_count": 1, "overflow_count": 0}
    assert c.quantize(tensor([-99, 99, 98, NAN, 0]), TENTH).report == counts | {"lane": c.lane}
    q = c.quantize(tensor([2.5, 0]), INT8 | {"scale": [1]}, measure_error=True)
    assert q.report["error"] == pytest.approx([0.5, 0.125, 10 * math.log10(25)])


@each_size
def test_overflow_is_counted_and_warned_of_once(c, size):
    report = c.cast(tensor(np.resize([7e4, INF, 1, -7e4], size)), {"dtype": "float16"}).report
    assert (report["overflow_count"], report["clipped_high"]) == (size // 2, 0)
    assert ["infinit" in warning for warning in report["warnings"]] == [True]


def test_computed_groups_of_one_value_are_warned_of(c):
    to = INT8 | {"profile": "sentence-transformers", "axis": 1}
    (warning,) = c.quantize(tensor(noise(1, 8)), to).report["warnings"]
    assert "calibrate" in warning
    assert "warnings" not in c.quantize(tensor(noise(2, 8)), to).report


def test_empty_tensors_and_scalars_are_valid(c):
    empty, scalar = (c.quantize(tensor(values), TENTH) for values in (noise(3, 0), 0.7))
    assert (empty.shape, empty.data, scalar.shape, scalar.data) == ([3, 0], b"", [], b"\7")


def test_dequantizing_to_float8_computes_no_scale(c):
    assert c.dequantize(tensor([2, -4], "int8", scale=[0.5]), "float8_e4m3fn").data == b"\x38\xc0"


def test_a_tensor_larger_than_any_message_or_ring_arrives_whole_both_ways(c):
    q = works(c, (5 << 20) + 3)
    expected = np.frombuffer(q.data, np.int8) * np.float32(0.1)
    assert np.array_equal(np.frombuffer(c.dequantize(q).data, np.float32), expected)


def test_every_alias_and_letter_case_gives_the_canonical_name(c):
    aliases = json.loads((TESTS.parent / "kernels" / "aliases.json").read_text())
    x = tensor(noise(2, 32))
    for alias, name in aliases["types"].items():
        if name != "float64":
            assert c.cast(x, {"dtype": alias.upper()}) == c.cast(x, {"dtype": name})
    for alias, name in aliases["profiles"].items():
        assert c.quantize(x, INT8 | {"profile": alias.title()}).encoding["profile"] == name
    q = c.quantize(replace(x, encoding={"dtype": "FP32"}), {"dtype": "INT4", "scale_dtype": "bf16"})
    assert q == c.quantize(x, {"dtype": "int4", "scale_dtype": "bfloat16"})
    spelled = replace(q, encoding=q.encoding | {"dtype": "Int4", "profile": "ORT"})
    assert c.dequantize(spelled, "half") == c.dequantize(q, "float16")
    assert c.calibrate(c.observe(spelled), {"dtype": "FP8"})["dtype"] == "float8_e4m3fn"


SEARCHING = ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs"]


@each("dtype", [*SEARCHING, "q4_0", "q4_1", "q5_0", "q5_1"])
def test_importance_steers_the_search_whatever_the_limits(tight, directly, dtype):
    x, to = tensor(noise(2, 40, 256)), {"dtype": dtype}
    results = [directly(x, to).data]
    for weights in (importance(256), importance(2, 256)):
        q = tight.quantize(x, to, importance=weights)
        assert q == directly(x, to, importance=weights)
        results.append(q.data)
    assert len(set(results)) == 3


def test_importance_is_of_the_results_columns(c, directly):
    # Its scales travel beside the data.
    q = c.quantize(tensor(noise(300, 512)), INT8 | {"axis": 1, "block_size": 2})
    to, weights = {"dtype": "q4_k", "profile": "onnx"}, importance(256)
    for cut in ({"begin": [0, 256]}, {"size": [1, 256]}):
        result = c.requantize(q, to, importance=weights, **cut)
        assert result == directly(q, to, importance=weights, **cut)


MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


def unit_vectors(values):
    """Of these values, the order of the sum changes no bit."""
    length = np.linalg.norm(values.astype(np.float64), axis=-1, keepdims=True)
    return (values * (1 / np.where(length == 0, 1, length))).astype(np.float32)


@each("dtype", ["uint8", "float32"])
def test_a_frame_is_normalized_as_by_numpy_and_then_quantized(c, dtype):
    to = {"dtype": "int8", "scale": [0.0187], "zero_point": [-14], "profile": "xnnpack"}
    for frame in (pixels(5, 4, 3), pixels(600, 601, 3)):
        values = (frame.astype(np.float32) - MEAN) / STD
        assert c.quantize(tensor(frame, dtype), to, mean=MEAN, std=STD) == c.quantize(
            tensor(values), to
        )
    planes, crop = tensor(frame.transpose(2, 0, 1), dtype), {"begin": [0, 7, 9], "size": [3, 9, 50]}
    cropped = tensor(values.transpose(2, 0, 1)[:, 7:16, 9:59])
    options = {"mean": MEAN, "std": STD, "channel_axis": 0, **crop}
    assert c.quantize(planes, to, **options) == c.quantize(cropped, to)
    assert c.observe(planes, {"axis": 0}, **options) == c.observe(cropped, {"axis": 0})


def test_unit_length_is_of_the_slice_and_leaves_zeros(c):
    for rows in (3, 2000):
        vectors = noise(rows, 384)
        vectors[1, :100] = 0
        x, expected = tensor(vectors), tensor(unit_vectors(vectors[:, :100]))
        options = {"size": [rows, 100], "unit_length": True}
        assert c.quantize(x, {"dtype": "float32"}, **options).data == expected.data
        assert c.observe(x, **options) == c.observe(expected)


@each("to", [INT8, INT8 | {"axis": 1, "profile": "compressed-tensors"}], ids=label)
def test_normalized_values_get_the_same_scales_in_two_passes(tight, directly, to):
    # Under that profile, float16 values would get float16 scales.
    halves = noise(3000, 192).astype(np.float16)
    expected = tensor(unit_vectors((halves[:, :96].astype(np.float32) - 2) / np.float32(3)))
    options = {"size": [3000, 96], "mean": [2], "std": [3], "unit_length": True}
    assert tight.quantize(tensor(halves, "float16"), to, **options) == directly(expected, to)


def test_codes_are_normalized_after_they_are_dequantized(c):
    # Its scales travel beside the data.
    q = c.quantize(tensor(noise(300, 512)), INT8 | {"axis": 1, "block_size": 2})
    values = np.frombuffer(c.dequantize(q).data, np.float32).reshape(q.shape)
    to = INT8 | {"axis": 0}
    assert c.requantize(q, to, unit_length=True) == c.quantize(tensor(unit_vectors(values)), to)
