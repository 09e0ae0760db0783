"""What every client does. README.md says which of them a case runs on."""

import contextlib
import itertools
import json
import math
import os
import signal
import socket
import threading
import time
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from driven import Refusal, Tensor, tensor
from grpc import StatusCode as Code

from quantwire.v1 import tensor_pb2

TESTS = Path(__file__).parents[1]
NAN, INF = math.nan, math.inf
INT8, TENTH = {"dtype": "int8"}, {"dtype": "int8", "scale": [0.1]}
# One fits in a message. The other takes several, more than a socket holds, and a server's threads.
SMALL, LARGE = 24, 1 << 20

each, waits = pytest.mark.parametrize, pytest.mark.waits
each_size = each("size", [SMALL, LARGE], ids=["small", "large"])


def noise(*shape, seed=0):
    """Values that TENTH clips now and then."""
    return np.random.default_rng(seed).random(shape, np.float32) * 26 - 13


def tenths(values):
    return np.rint(values / np.float32(0.1)).clip(-128, 127).astype(np.int8)


def works(c, size=SMALL, **options):
    values = noise(size)
    q = c.quantize(tensor(values), TENTH, **options)
    assert np.array_equal(np.frombuffer(q.data, np.int8), tenths(values))
    return q


@contextlib.contextmanager
def refused(*words, code=Code.INVALID_ARGUMENT):
    """Words match whatever their case and underscores, which each language has its own way with."""
    with pytest.raises(Refusal) as caught:
        yield
    assert caught.value.code in (code if isinstance(code, tuple) else [code]), caught.value
    for word in words:
        assert word.lower().replace("_", "") in caught.value.message.lower().replace("_", "")


@contextlib.contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def call_until_all_serve(c, *replicas, size=SMALL):
    before = {r: r.conversions() for r in replicas}
    eventually(lambda: works(c, size) and all(r.conversions() > n for r, n in before.items()))


def label(value):
    """A short name for a parameter of a case."""
    return json.dumps(value, separators=(",", ":"), default=repr).replace('"', "")[:60]


# Results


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


def importance(*shape):
    return noise(*shape, seed=1).ravel() ** 2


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


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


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


# Arguments


@each(
    ("options", "words"),
    [
        ({"std": [1, 0, 1]}, ["std[1] is 0", "not zero"]),
        ({"std": [INF]}, ["std is inf", "finite"]),
        ({"mean": [0, 0, NAN]}, ["mean[2]", "finite"]),
        ({"mean": [1, 2]}, ["mean has 2 values", "needs 3"]),
        ({"std": [1, 2, 3], "channel_axis": 0}, ["std has 3 values", "needs 4", "axis 2"]),
        ({"mean": [1], "channel_axis": 3}, ["channel_axis is 3"]),
        ({"channel_axis": 0}, ["no mean or std"]),
    ],
    ids=lambda value: label(value)[:12],
)
def test_a_bad_normalization_is_named(c, options, words):
    x = tensor(pixels(4, 5, 3), "uint8")
    with refused(*words):
        c.quantize(x, TENTH, **options)
    with refused(*words):
        c.observe(x, **options)


@each(
    ("dtype", "weights", "word"),
    [
        ("q4_k", [1] * 255, "256"),
        ("q4_k", [], "empty"),
        ("q4_k", [1] * 255 + [-1], "importance[255]"),
        ("q4_k", [NAN] * 256, "finite"),
        ("q4_0", [INF] * 256, "finite"),
        ("int8", [1] * 256, "takes none"),
    ],
    ids=lambda value: label(value)[:8],
)
def test_bad_importance_is_named(request, c, dtype, weights, word):
    if not weights and request.node.callspec.params["c"][0] == "cpp":
        pytest.skip("in C++, an empty vector is how an option is left out")
    for rows in (1, 4096):
        with refused("importance", word):
            c.quantize(tensor(noise(rows, 256)), {"dtype": dtype}, importance=weights)


@each(
    ("to", "options", "word"),
    [
        ({"scale": [0]}, {}, "target.scale"),
        ({"scale": [NAN]}, {}, "target.scale"),
        ({"scale": [1, 2]}, {}, "target.scale"),
        ({"scale": [1, 2, 3], "axis": 1}, {}, "target.scale"),
        ({"scale": [1], "zero_point": [128]}, {}, "target.zero_point"),
        ({"scale": [1], "clamp": [5, -5]}, {}, "clamp"),
        ({"offset": [2]}, {}, "offset"),
        ({"axis": 2}, {}, "axis"),
        ({"axis": 1, "block_size": 0}, {}, "block_size"),
        ({"block_shape": [2]}, {}, "block_shape"),
        ({"block_shape": [2, -1]}, {}, "block_shape"),
        ({"dtype": "int7"}, {}, "int7"),
        ({"dtype": ""}, {}, "dtype"),
        ({"dtype": "q8_0"}, {}, "32"),
        ({"dtype": "uint8", "profile": "ncnn"}, {}, "ncnn"),
        ({"profile": "onxx"}, {}, "onxx"),
        ({"profile": "TFLite"}, {}, "xnnpack"),
        ({}, {"begin": [0, 7]}, "begin"),
        ({}, {"begin": [-5, 2]}, "begin"),
        ({}, {"begin": [2, 0], "size": [1 << 30, 6]}, "size"),
        ({}, {"size": [1]}, "size"),
    ],
    ids=label,
)
def test_a_bad_argument_is_named_and_the_next_call_works(tight, to, options, word):
    for rows in (4, 40_000):
        with refused(word):
            tight.quantize(tensor(noise(rows, 6)), INT8 | to, **options)
    works(tight)


@each_size
def test_bytes_that_do_not_fit_their_shape_are_refused(c, size):
    x = tensor(noise(size))
    for shape in ([size + 1], [size - 1], [size // 2], [1 << 50], [1 << 40] * 2, [-1]):
        with refused():
            c.quantize(replace(x, shape=shape), TENTH)
    with refused("shape"):
        c.quantize(replace(x, shape=[1] * 8 + [size]), TENTH)
    works(c)


@each("count", [99_999, 100_001])
def test_long_parameters_must_match_the_groups(tight, count):
    with refused("scale"):
        tight.quantize(tensor(noise(100_000)), INT8 | {"axis": 0, "scale": np.ones(count)})


def test_a_bad_scale_deep_in_a_long_array_is_refused(tight):
    with refused("scale"):
        tight.quantize(tensor(noise(100_000)), INT8 | {"axis": 0, "scale": [1] * 99_999 + [0]})
    works(tight)


@each(
    ("address", "options", "word"),
    [
        *((bad, {}, "HOST:PORT") for bad in ("", "unix:", "127.0.0.1:1,", "http://localhost:1")),
        ("127.0.0.1:1", {"retries": -1}, "retries"),
        ("127.0.0.1:1", {"token_file": "s3://bucket/token"}, "URL"),
        ("127.0.0.1:1", {"tls_ca": "file:///ca.pem"}, "URL"),
    ],
    ids=label,
)
def test_a_bad_address_or_option_is_refused_before_any_call(world, address, options, word):
    with refused(word):
        world.connect(address, **options)


# Limits, and two passes


def test_capabilities_describe_the_server(world, tight_server):
    found = world.connect(tight_server.address).capabilities()
    limits = {"parameters": 512, "group_span": 4096, "region_size": 65536, "message_size": 65536}
    assert found["limits"] == {f"max_{name}": value for name, value in limits.items()}
    assert found["threads"] >= 1
    assert {"int8", "q4_0"} < set(found["types"])


def test_every_type_gives_the_servers_bytes_whatever_the_limits(tight, directly):
    x = tensor(noise(96, 512))
    for dtype in sorted(set(tight.capabilities()["types"]) - {"float64", "int32"}):
        q = tight.quantize(x, {"dtype": dtype})
        assert q == directly(x, {"dtype": dtype}), dtype
        assert tight.load_tensor(tight.save_tensor(q)) == q, dtype
        # The scales are paced by the elements that the source's bytes hold.
        to = INT8 | {"profile": "onnx", "axis": 1, "block_size": 16, "scale": np.ones(96 * 32)}
        assert tight.requantize(q, to).data == directly(q, to).data, dtype
        assert tight.dequantize(q).data == directly(q, {"dtype": "float32"}).data, dtype


@each(
    ("source", "to"),
    [
        ({}, {}),
        ({}, {"dtype": "uint8", "axis": 1}),
        ({}, {"dtype": "int4", "block_shape": [50, 7], "scale_dtype": "float16"}),
        ({}, {"axis": 0, "block_size": 64, "symmetric": False, "clamp": [-100, 100]}),
        ({}, {"dtype": "uint8", "profile": "faiss", "axis": -1}),
        ({}, {"profile": "ncnn"}),
        ({"profile": "pytorch"}, {}),
        ({"dtype": "bfloat16"}, {"profile": "compressed-tensors"}),
    ],
    ids=label,
)
def test_groups_too_long_for_one_pass_give_the_same_in_two(tight, directly, source, to):
    x = tensor(noise(6000, 60), **source)
    for cut in ({}, {"begin": [7, 0], "size": [5000, 60]}):
        assert tight.quantize(x, INT8 | to, **cut) == directly(x, INT8 | to, **cut)


def test_two_passes_are_taken_only_past_the_limit(world):
    replica = world.replica("--max-group-span=4096")
    c, x = world.connect(replica.tcp), tensor(noise(2048, 512))
    for to, calibrations in ((INT8 | {"axis": 0}, 0), (INT8, 1)):
        c.quantize(x, to)
        assert replica.metric("grpc_server_started_total", '"Calibrate"') == calibrations


def test_a_limit_that_no_client_can_work_around_is_named(world, tight_server):
    with refused("parameters", code=Code.RESOURCE_EXHAUSTED):
        to = INT8 | {"axis": 1, "scale": np.ones(1000)}
        world.connect(tight_server.address).quantize(tensor(noise(400, 1000)), to)


def test_importance_may_fill_half_a_message(world, directly):
    c, to = world.connect(world.replica("--max-message-size=64KiB").tcp), {"dtype": "q4_0"}
    for rows in (1, 3):
        x, weights = tensor(noise(rows, 8192)), importance(8192)
        assert c.quantize(x, to, importance=weights) == directly(x, to, importance=weights)
    with refused("importance", "max_message_size", code=Code.RESOURCE_EXHAUSTED):
        c.quantize(tensor(noise(1, 65536)), to, importance=importance(65536))


def test_each_replica_gets_requests_within_its_own_limits(world):
    replicas = world.replica(), world.replica("--max-message-size=64KiB")
    call_until_all_serve(world.connect(*(r.tcp for r in replicas)), *replicas, size=LARGE)


@each(
    ("flags", "kind", "size", "chosen", "forced"),
    [
        ([], "unix", LARGE, "shared", None),
        ([], "unix", SMALL, "stream", None),
        (["--max-region-size=64KiB"], "unix", LARGE, "shared", None),
        ([], "tcp", LARGE, "stream", Code.FAILED_PRECONDITION),
        (["--max-region-size=0"], "unix", LARGE, "stream", Code.FAILED_PRECONDITION),
    ],
    ids=label,
)
def test_shared_memory_is_chosen_where_it_helps_and_works(world, flags, kind, size, chosen, forced):
    address = getattr(world.replica(*flags), kind)
    assert works(world.connect(address), size).report["lane"] == chosen
    with refused(code=forced) if forced else contextlib.nullcontext():
        assert works(world.connect(address, lane="shared"), size).report["lane"] == "shared"


# Statistics


def test_the_statistics_are_of_each_finite_value(tight):
    # More bins than a reply holds.
    values = noise(1000, 400)
    values[0, 0], values[5, 7] = NAN, INF
    finite = np.isfinite(values)
    bins = (np.arange(400) << 16 | values.view(np.uint32) >> 16)[finite]
    seen = tight.observe(tensor(values), {"axis": 1})
    assert [seen["bins"], seen["bin_counts"]] == [
        a.tolist() for a in np.unique(bins, return_counts=True)
    ]
    assert np.array_equal(np.float32(seen["min"]), values.min(0, initial=INF, where=finite))
    assert np.array_equal(np.float32(seen["max"]), values.max(0, initial=-INF, where=finite))
    assert (seen["count"], seen["nan_count"], seen["infinite_count"]) == (400_000, 1, 1)


def test_codes_are_observed_as_their_values(c):
    seen = c.observe(tensor([2, -4], "int8", scale=[0.5], zero_point=[1]))
    assert (seen["min"], seen["max"], seen["parameter_shape"]) == ([-2.5], [0.5], [])


def test_merged_statistics_equal_those_of_the_whole(c):
    values, columns = noise(90, 7), {"axis": 1}
    values[:9, 2], values[-1, -1] = NAN, INF
    whole = c.observe(tensor(values), columns)
    top, rest = (
        c.observe(tensor(values), columns, size=[9, 7]),
        c.observe(tensor(values[9:]), columns),
    )
    assert c.merge(top, rest) == c.merge(rest, top) == whole
    ranges = c.observe(tensor(values), columns, range_only=True)
    assert ranges == {k: v for k, v in whole.items() if k not in ("bins", "bin_counts")}
    assert c.merge(top, c.observe(tensor(values[9:]), columns, range_only=True)) == ranges
    computed = c.quantize(tensor(values), {"dtype": "uint8"} | columns).encoding
    assert c.calibrate(whole, {"dtype": "uint8"}) == computed


def test_the_order_of_a_merge_does_not_change_the_sign_of_a_zero(c):
    plus, minus = c.observe(tensor([0.0])), c.observe(tensor([-0.0]))
    whole = c.observe(tensor([0.0, -0.0]))
    assert repr(c.merge(plus, minus)) == repr(c.merge(minus, plus)) == repr(whole)


@each("other", [{}, {"axis": 1}, {"axis": 1, "block_size": 3}, {"block_shape": [0, 1]}], ids=label)
def test_statistics_of_other_groups_neither_merge_nor_calibrate(c, other):
    x = tensor(noise(3, 3))
    rows = c.observe(x, {"axis": 0})
    with refused():
        c.merge(rows, c.observe(x, other))
    with refused("axis"):
        c.calibrate(c.observe(x, other), INT8 | {"axis": 0})
    assert c.calibrate(rows, INT8 | {"axis": 0}) == c.calibrate(rows, INT8)


def histograms(columns):
    """The statistics file of a list of groups, made without a client."""
    groups = [np.float32([v for v in column if math.isfinite(v)]) for column in columns]
    bins = [(i << 16) + (values.view(np.uint32) >> 16) for i, values in enumerate(groups)]
    bins, counts = np.unique(np.concatenate(bins), return_counts=True)
    return STATISTICS | {
        "parameter_shape": [len(groups)],
        "count": int(counts.sum()),
        "nan_count": 0,
        "infinite_count": 0,
        "min": [float(values.min()) if values.size else None for values in groups],
        "max": [float(values.max()) if values.size else None for values in groups],
        "bins": bins.tolist(),
        "bin_counts": counts.tolist(),
    }


def test_the_distance_of_each_group_follows_the_order_of_the_values(offline):
    a, b, expected = zip(
        ([1, 2, 3], [3, 3, 2, 2, 1, 1], 0),
        ([1, 2], [3, 4], 1),
        ([NAN], [NAN], 0),
        ([-4, 1], [-1, 1, 1, 1], 0.5),
        ([-2, -1], [-4, 1], 0.5),
        ([-1, 1], [-2, -2, -2, 2], 0.75),
        ([0.0, 0.0], [-0.0], 0),
        ([-1, 0.0, -0.0, 1], [0.0], 0.25),
        ([-3e38, 3e38], [3e38], 0.5),
        ([1], [NAN], 1),
        ([1], [1.001], 0),
        ([NAN], [NAN], 0),
        strict=True,
    )
    a, b = histograms(a), histograms(b)
    assert offline.distance(a, b) == offline.distance(b, a) == list(expected)
    assert offline.distance(histograms([[]]), histograms([[]])) == [0]


def test_the_distance_of_values_that_have_a_bin_each_is_exact(offline):
    a, b = noise(5, 3000), noise(5, 700, seed=1) * np.float32([[1], [0.25], [0], [-1.1], [9]])
    a, b = (np.sort(x.astype(ml_dtypes.bfloat16).astype(np.float32)) for x in (a, b))
    expected = []
    for pair in zip(a, b, strict=True):
        first, second = (np.searchsorted(x, np.concatenate(pair), "right") / x.size for x in pair)
        expected.append(np.abs(first - second).max())
    assert offline.distance(histograms(a), histograms(b)) == expected


def test_a_distance_needs_two_histograms_of_the_same_groups(offline):
    seen = histograms([[1], [2]])
    ranges = {k: v for k, v in seen.items() if k not in ("bins", "bin_counts")}
    for other, word in (
        (ranges, "range_only"),
        (seen | {"axis": 0}, "compared"),
        (histograms([[1]]), "compared"),
    ):
        for pair in ((seen, other), (other, seen)):
            with refused(word):
                offline.distance(*pair)


def test_each_method_chooses_its_range(c):
    seen = c.observe(tensor(np.append(noise(100_000), 700)))
    for options, low, high in (
        ({}, 700, 700),
        ({"method": "percentile"}, 12.8, 13.2),
        ({"method": "percentile", "percentile": 50}, 6.4, 6.6),
        ({"method": "mse"}, 10, 30),
    ):
        assert low <= 7 * c.calibrate(seen, {"dtype": "int4"}, **options)["scale"][0] <= high


def test_calibrating_names_what_it_lacks(c):
    seen, ranges = (c.observe(tensor([1, 2]), range_only=only) for only in (False, True))
    for statistics, options, word in (
        (seen, {"method": "guess"}, "guess"),
        (seen, {"method": "percentile", "percentile": 0}, "percentile"),
        (ranges, {"method": "mse"}, "histogram"),
        (c.observe(tensor([NAN])), {}, "finite"),
    ):
        with refused(word):
            c.calibrate(statistics, INT8, **options)


def test_quantizing_needs_no_finite_value_even_in_two_passes(tight):
    assert tight.quantize(tensor(np.full(LARGE, NAN)), INT8).encoding["scale"] == [1]


@each("dtype", ["int8", "uint8"])
def test_more_groups_than_fit_in_a_request_calibrate_as_one(tight, directly, dtype):
    # Some requests have no finite value, and the last may be one group.
    x = tensor(np.concatenate([noise(4096), np.full(8192, NAN), [3]]))
    to = {"dtype": dtype, "axis": 0}
    assert tight.calibrate(tight.observe(x, {"axis": 0}), to) == directly(x, to).encoding


@each("rows", [5, 100])
def test_histograms_calibrate_the_same_wherever_they_are_cut(world, server, tight_server, rows):
    # Each of five rows has so many bins that it goes alone, but for one that has none.
    values = noise(5, 7000) * np.float32(0.5) ** (np.arange(7000) % 7)
    values[2] = NAN
    seen = world.connect(server.address).observe(tensor(values.reshape(rows, -1)), {"axis": 0})
    for to in (INT8, {"dtype": "uint8"}, {"dtype": "uint8", "profile": "faiss"}):
        whole, cut = (
            world.connect(s.address).calibrate(seen, to, method="percentile")
            for s in (server, tight_server)
        )
        assert cut == whole
        assert len(whole.get("zero_point", [0])) in (1, rows)


# Stored forms

EVERY_FIELD = {
    "dtype": "int8",
    "profile": "ncnn",
    "axis": 0,
    "block_size": 3,
    "block_shape": [0, 4],
    # No float16 holds the second, so these have to stay wide.
    "scale": [0.5, 1 + 2**-20],
    "scale_dtype": "float16",
    "multiplier": [7],
    "zero_point": [-3],
    "offset": [0.25],
    "min": [-1],
    "max": [2],
    "clamp": [0, 0],
    "symmetric": False,
    "saturate": False,
}
HEAD = {"format": "quantwire-encoding", "version": 1}
ENCODING = {"dtype": "uint8", "axis": 1, "scale": [0.25, 0.5], "zero_point": [128, 3]}
STATISTICS = {
    "format": "quantwire-statistics",
    "version": 1,
    "axis": 1,
    "parameter_shape": [2],
    "count": 6,
    "nan_count": 2,
    "infinite_count": 1,
    "min": [-2, None],
    "max": [1, None],
    "bins": [16256, 49152],
    "bin_counts": [2, 1],
}


def test_the_files_of_releases_give_what_they_gave_and_are_written_alike(c):
    stored = {path.name: path.read_bytes() for path in (TESTS / "stored").iterdir()}
    rows = [[1, -2, 0.5, 7], [3.5, 0, -14, 6]]
    for name, codes in (
        ("encoding.json", [3, -3, 2, 15, 9, -19, -100, 29]),
        ("encoding-range.json", [0, 0, 255, 255, 255, 255, 0, 0]),
    ):
        to = c.load_encoding(stored[name])
        assert c.quantize(tensor(rows), to).values() == codes
        assert c.save_encoding(to) == json.loads(stored[name])
    seen = c.observe(tensor([*rows, [NAN, INF, 0.5, 7]]), {"axis": 1})
    assert seen == json.loads(stored["statistics.json"])
    assert c.calibrate(stored["statistics.json"], {"dtype": "uint8", "profile": "faiss"}) == to
    q = c.load_tensor(stored["tensor.binpb"])
    assert c.dequantize(q).values() == [1, -2, 0, 7, 3.5, 0, -14, 6]
    assert c.save_tensor(q) == stored["tensor.binpb"]

    rows = [[1, -2, 0.5, 6] * 4, [3, 0, -12, 6] * 4]
    to = c.load_encoding(stored["encoding-nvfp4.json"])
    assert c.save_encoding(to) == json.loads(stored["encoding-nvfp4.json"])
    assert c.save_tensor(c.quantize(tensor(rows), to)) == stored["nvfp4.binpb"]
    assert c.dequantize(c.load_tensor(stored["nvfp4.binpb"])).values() == rows[0] + rows[1]


def test_every_field_survives_each_form(offline):
    file = offline.save_encoding(EVERY_FIELD)
    assert file.keys() == (HEAD | EVERY_FIELD).keys()
    assert offline.load_encoding(file) == EVERY_FIELD
    q = Tensor([2, 1], EVERY_FIELD, b"\1\2")
    encoding = EVERY_FIELD | {"clamp": {"low": 0, "high": 0}}
    message = tensor_pb2.QuantizedTensor(shape=q.shape, encoding=encoding, data=q.data)
    assert tensor_pb2.QuantizedTensor.FromString(offline.save_tensor(q)) == message
    assert offline.load_tensor(message.SerializeToString()) == q
    assert offline.load_statistics(STATISTICS) == STATISTICS


def test_every_float_keeps_its_bits_in_a_file(offline):
    # The shortest form of the first, read as a float64, rounds to its neighbour.
    bits = [
        0x15AE43FD,
        1 << 31,
        0x7F7FFFFF,
        1,
        *np.random.default_rng(0).integers(0x7F800000, size=5000),
    ]
    scale = np.array(bits, np.uint32).view(np.float32)
    file = offline.save_encoding(INT8 | {"scale": scale})
    for back in (file, offline.load_encoding(file)):
        assert np.float32(back["scale"]).tobytes() == scale.tobytes()
    assert offline.save_encoding(TENTH)["scale"] == [0.1]


def test_an_empty_histogram_and_none_stay_apart(c):
    for range_only in (False, True):
        seen = c.observe(tensor([NAN]), range_only=range_only)
        assert seen.get("bins") == (None if range_only else [])
        assert c.load_statistics(seen) == seen


def test_stored_names_are_read_in_any_spelling_and_written_canonically(offline):
    spelled = {"dtype": "INT4", "profile": "Torch", "scale_dtype": "FP16", "scale": [0.5]}
    canonical = {"dtype": "int4", "profile": "pytorch", "scale_dtype": "float16", "scale": [0.5]}
    assert offline.load_encoding(HEAD | spelled) == canonical
    assert offline.save_encoding(spelled) == HEAD | canonical
    q = Tensor([2], canonical, b"\x87")
    assert offline.save_tensor(replace(q, encoding=spelled)) == offline.save_tensor(q)
    assert offline.unpack(replace(q, encoding=spelled)) == [7, -8]


def test_files_load_as_editors_save_them_and_people_type_them(offline):
    def edited(fields):
        text = json.dumps(fields, indent="\t", sort_keys=True) + "\n\n"
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    typed = {"version": 1.0, "zero_point": [3.0], "scale": 0.5, "axis": None, "shape": [2]}
    expected = {"dtype": "uint8", "scale": [0.5], "zero_point": [3]}
    assert offline.load_encoding(edited(HEAD | ENCODING | typed)) == expected
    assert offline.load_statistics(edited(STATISTICS)) == STATISTICS


@each(
    ("damage", "word"),
    [
        (b"", "JSON"),
        (json.dumps(HEAD | ENCODING).encode()[:-1], "JSON"),
        (b"[" * 100_000, "JSON"),
        (b"[1]", ""),
        ({"format": "quantwire-statistics"}, "quantwire-encoding"),
        ({"version": 2, "novelty": 0}, "version"),
        ({"scales": [1]}, "scales"),
        ({"Scale": [1]}, "Scale"),
        ({"dtype": None}, "dtype"),
        ({"axis": "1"}, "axis"),
        ({"clamp": [1]}, "clamp"),
        ({"scale": ["0.1"]}, "scale"),
        ({"scale": [None]}, "scale"),
        ({"zero_point": [1.5]}, "zero_point"),
        ({"zero_point": [2**31]}, "zero_point"),
    ],
    ids=label,
)
def test_a_damaged_encoding_file_is_refused_by_its_cause(offline, damage, word):
    with refused(word):
        offline.load_encoding(damage if isinstance(damage, bytes) else HEAD | ENCODING | damage)


@each(
    ("damage", "word"),
    [
        ({"format": "quantwire-encoding"}, "quantwire-statistics"),
        ({"version": 2}, "version"),
        ({"mean": 0}, "mean"),
        ({"parameter_shape": None}, "parameter_shape"),
        ({"parameter_shape": [3]}, "parameter_shape"),
        ({"count": None}, "count"),
        ({"nan_count": 9}, "count"),
        ({"max": [1]}, "max"),
        ({"max": [1e39, None]}, "max"),
        ({"max": [-3, None]}, "max"),
        ({"max": [1, 1]}, "max"),
        ({"bins": None}, "bins"),
        ({"bins": [5, 5]}, "ascend"),
        ({"bins": [5, 131072]}, "bins"),
        ({"bin_counts": [2]}, "bin_counts"),
        ({"bin_counts": [3, 0]}, "positive"),
    ],
    ids=label,
)
def test_damaged_statistics_are_refused_by_their_cause(offline, damage, word):
    with refused(word):
        offline.load_statistics(STATISTICS | damage)


@each("dtype", ["float16", "bfloat16", "float8_e8m0fnu", "float8_e4m3fn"])
def test_every_narrow_scale_is_stored_in_its_own_bits(offline, dtype):
    narrow = np.dtype(getattr(ml_dtypes, dtype, dtype))
    scales = np.arange(256**narrow.itemsize, dtype=f"u{narrow.itemsize}").view(narrow)
    scales = scales[np.isfinite(scales.astype(np.float32))]
    wide = scales.astype(np.float32).tolist()
    q = tensor(np.zeros(scales.size), "int8", axis=0, scale=wide, scale_dtype=dtype)
    message = offline.save_tensor(q)
    assert tensor_pb2.QuantizedTensor.FromString(message).narrow_scale == scales.tobytes()
    assert offline.load_tensor(message) == q


def test_bytes_that_are_no_tensor_are_refused(offline):
    def narrow(dtype):
        encoding = {"dtype": "int8", "scale_dtype": dtype}
        message = tensor_pb2.QuantizedTensor(encoding=encoding, data=b"1", narrow_scale=b"123")
        return message.SerializeToString()

    whole = offline.save_tensor(tensor([math.pi]))
    for data in (b"", b"\x93NUMPY", whole[:-1], narrow("float16"), narrow("")):
        with refused():
            offline.load_tensor(data)


@each(
    ("encoding", "shape", "codes"),
    [
        ({"dtype": "int4"}, [3], [7, -8, -2]),
        ({"dtype": "uint4"}, [3], [7, 8, 14]),
        ({"dtype": "float4_e2m1fn"}, [3], [7, 8, 14]),
        ({"dtype": "mxfp4"}, [4], [7, 8, 14, 0]),
        ({"dtype": "nvfp4"}, [4], [7, 8, 14, 0]),
        ({"dtype": "nf4"}, [3], [8, 7, 0]),
        ({"dtype": "int2"}, [6], [-1, 1, 0, -2, -2, -1]),
        ({"dtype": "uint2"}, [5], [3, 1, 0, 2, 2]),
        ({"dtype": "bit"}, [2, 5], [1, 0, 0, 0, 0, 0, 0, 0, 0, 1]),
        ({"dtype": "bit", "profile": "faiss"}, [2, 5], [1, 1, 1, 0, 0, 0, 1, 1, 1, 0]),
    ],
    ids=label,
)
def test_unpacking_gives_a_code_for_each_element(offline, encoding, shape, codes):
    assert offline.unpack(Tensor(shape, encoding, b"\x87\x0e")) == codes
    with refused("bytes"):
        offline.unpack(Tensor([99], encoding, b"\x87\x0e"))


# Retries


def fail(code, limit=None, message="as scripted"):
    """A step of a script. A large result fails after its first bytes."""

    def step(replies, context):
        for reply in replies:
            if reply.HasField("report"):
                break
            yield reply
            if reply.data:
                break
        context.set_trailing_metadata([("quantwire-limit", limit)] if limit else [])
        context.abort(code, message)

    return step


def hold(seconds, ended=None):
    """A step that answers late, and sets `ended` when the call is over."""

    def step(replies, context):
        over = ended or threading.Event()
        context.add_callback(over.set)
        over.wait(seconds)
        yield from replies

    return step


@each_size
@each(
    "failure",
    [
        (Code.UNAVAILABLE,),
        (Code.CANCELLED,),
        (Code.RESOURCE_EXHAUSTED, "max_streams"),
        (Code.RESOURCE_EXHAUSTED, "max_memory"),
    ],
    ids=label,
)
def test_a_failure_that_may_pass_is_retried(world, failure, size):
    server = world.scripted(fail(*failure))
    works(world.connect(server.tcp), size)
    assert server.calls == 2


@each(
    "failure",
    [(Code.INTERNAL,), (Code.UNAUTHENTICATED,), (Code.RESOURCE_EXHAUSTED, "max_parameters")],
    ids=label,
)
def test_any_other_failure_ends_the_call(world, failure):
    server = world.scripted(fail(*failure))
    with refused("as scripted", code=failure[0]):
        works(world.connect(server.tcp))
    assert server.calls == 1


def test_each_retry_is_a_round_of_the_replicas_after_a_pause(world):
    servers = [world.scripted(*[fail(Code.RESOURCE_EXHAUSTED, "max_streams")] * 9) for _ in "ab"]
    c, start = world.connect(*(server.tcp for server in servers), retries=2), time.monotonic()
    with refused("as scripted", code=Code.RESOURCE_EXHAUSTED):
        works(c)
    assert [server.calls for server in servers] == [3, 3]
    assert time.monotonic() - start >= 0.8 * (0.1 + 0.2)


def test_an_absent_server_is_named_and_found_once_it_is_back(world):
    replica = world.replica()
    replica.stop()
    with refused(replica.unix.removeprefix("unix:"), code=Code.UNAVAILABLE):
        works(world.connect(replica.unix, retries=1))
    c = world.connect(replica.unix, retries=1000)
    with refused(code=Code.DEADLINE_EXCEEDED):
        works(c, timeout=0.3)
    replica.start()
    works(c)


@each_size
@each("damage", ["no header", "no report", "short", "long"])
def test_a_result_that_is_not_whole_is_never_returned(world, damage, size):
    def step(replies, context):
        for reply in replies:
            if damage.startswith("no "):
                reply.ClearField(damage.removeprefix("no "))
            elif reply.data:
                reply.data = reply.data[:-1] if damage == "short" else reply.data + b"!"
            yield reply

    with refused(code=Code.DATA_LOSS):
        works(world.connect(world.scripted(step).tcp), size)


@each("kind", ["tcp", "unix"])
def test_a_call_outlasts_a_restart_with_other_limits(world, kind):
    replica = world.replica()
    c = world.connect(getattr(replica, kind), retries=50)
    works(c, LARGE)
    replica.freeze()
    call = world.meanwhile(works, c, LARGE)
    time.sleep(0.2)
    replica.stop()
    replica.start("--max-message-size=64KiB", "--max-region-size=64KiB")
    call.result()


@each("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_no_call_fails_while_replicas_restart_in_turn(world, ending):
    a, b = world.replica(), world.replica()
    c, done = world.connect(f"{a.tcp}, {b.unix}"), threading.Event()

    def call():
        while not done.is_set():
            works(c, SMALL)
            works(c, LARGE // 4)

    calls = world.meanwhile(call)
    world.callback(done.set)
    for replica in (a, b):
        replica.stop(ending)
        replica.start()
        eventually(lambda r=replica: calls.done() or r.conversions() >= 3)
    done.set()
    calls.result()


def test_replicas_take_turns_and_stand_in_for_each_other(world):
    a, b = world.replica(), world.replica()
    c = world.connect(a.tcp, b.tcp, retries=0)
    call_until_all_serve(c, a, b)
    before = a.conversions()
    for _ in range(6):
        works(c)
    assert a.conversions() == before + 3
    a.stop()
    for _ in range(6):
        works(c)


# Old and new servers

each_older = each("older", ["mock", pytest.param("release", marks=pytest.mark.slow)])
BLOCKS = Tensor([64, 256], {"dtype": "iq4_nl"}, (b"\0\x3c" + bytes(range(16))) * 512)
# A call that the last release cannot serve, and what it lacks. It has q4_0, but would not weigh it.
each_novelty = each(
    ("call", "lack"),
    [
        (lambda c, x: c.quantize(x, {"dtype": "q4_0"}, importance=importance(256)), "importance"),
        (lambda c, x: c.quantize(x, TENTH, mean=[1]), "normalization"),
        (lambda c, x: c.observe(x, unit_length=True), "normalization"),
        (lambda c, x: c.quantize(x, {"dtype": "Q4_K"}), "q4_k"),
        (lambda c, _: c.dequantize(BLOCKS), "iq4_nl"),
        (lambda c, _: c.observe(BLOCKS), "iq4_nl"),
    ],
    ids=["importance", "mean", "unit_length", "target", "source", "observed"],
)


@each_older
@each_novelty
def test_a_call_moves_on_from_a_replica_that_is_too_old(world, server, older, call, lack):
    old, new = world.older(older), world.replica()
    for x in (tensor(noise(2, 256)), tensor(noise(1100, 256))):
        expected = call(world.connect(server.address), x)
        for addresses in ((old.tcp, new.tcp), (new.unix, old.tcp, old.tcp)):
            c = world.connect(*addresses, retries=0)
            for _ in range(4):
                assert call(c, x) == expected


@each_older
@each_novelty
def test_what_no_replica_can_serve_names_what_they_lack(world, older, call, lack):
    old, absent, x = world.older(older).tcp, f"unix:{world.folder()}/none", tensor(noise(2, 256))
    # So many retries would outlast the test.
    for addresses, retries in (([old], 1000), ([old, old], 1000), ([old, absent], 1)):
        c = world.connect(*addresses, retries=retries)
        for _ in range(2):
            with refused(lack, "too old" if lack in ("importance", "normalization") else "dtype"):
                call(c, x)
        works(c)


@each("message", ['streamed has "importance", but', 'target.dtype is "q4_k", but must be one of'])
def test_a_host_name_is_tried_again_since_it_may_stand_for_a_newer_server_too(world, message):
    server = world.scripted(*[fail(Code.INVALID_ARGUMENT, message=message)] * 2)
    works(world.connect(server.tcp.replace("127.0.0.1", "localhost")))
    assert server.calls == 3


@pytest.mark.slow
def test_the_release_gives_the_same_bytes_on_each_lane_for_names_that_it_never_knew(
    world, directly
):
    old, x = world.older("release"), tensor(noise(LARGE))
    for lane in ("stream", "shared"):
        q = world.connect(old.unix, lane=lane).quantize(x, {"dtype": "FP8", "profile": "ORT"})
        assert q == directly(x, {"dtype": "float8_e4m3fn"})


# Many tensors


def assorted():
    """Tensors and their targets: runs of small ones, a lone one, and large ones between."""
    xs, targets = zip(
        (tensor(noise(SMALL)), TENTH),
        (tensor(noise(4, 6), "float16"), {"dtype": "UINT8", "axis": 1}),
        (tensor([NAN, 99]), INT8 | {"scale": [0.5], "zero_point": [3], "profile": "Torch"}),
        (tensor(noise(300, 1000)), INT8),
        (tensor(0.7), TENTH),
        (tensor(noise(70_000)), TENTH),
        (tensor(noise(3, 0)), TENTH),
        (tensor(noise(1, 8)), INT8 | {"profile": "sentence-transformers", "axis": 1}),
        (tensor(noise(2, 32)), {"dtype": "q8_0"}),
        (tensor(noise(7)), {"dtype": "int4"}),
        (tensor(noise(2, 32)), {"dtype": "nvfp4"}),
        # Under tight limits its scales cannot be in a header.
        (tensor(noise(2000)), INT8 | {"axis": 0, "scale": noise(2000) + 14}),
        strict=True,
    )
    return xs, targets


def with_reports(results):
    return [(result, result.report) for result in results]


def gives_what_each_gives_alone(c):
    xs, targets = assorted()
    qs = c.quantize_many(xs, *targets)
    assert with_reports(qs) == with_reports(map(c.quantize, xs, targets))
    for dtypes in (["float32"], np.resize(["fp16", "float8_e4m3fn", "float32"], len(qs)).tolist()):
        alone = map(c.dequantize, qs, itertools.cycle(dtypes))
        assert with_reports(c.dequantize_many(qs, *dtypes)) == with_reports(alone)


def test_many_tensors_give_what_each_gives_alone(c):
    gives_what_each_gives_alone(c)


def test_many_tensors_give_the_same_whatever_the_limits(tight):
    gives_what_each_gives_alone(tight)


@each("to", [TENTH, INT8, {"dtype": "uint8", "axis": 0}], ids=label)
def test_one_encoding_serves_all_and_each_has_its_own_scales_and_report(c, directly, to):
    xs = [tensor(noise(2, 5, seed=seed) * (1 + seed)) for seed in range(6)]
    assert [q.data for q in c.quantize_many(xs, to)] == [directly(x, to).data for x in xs]
    for options in ({}, {"measure_error": True}):
        alone = [c.quantize(x, to, **options) for x in xs]
        assert with_reports(c.quantize_many(xs, to, **options)) == with_reports(alone)


def test_a_list_may_be_empty_but_its_targets_must_match_it(c):
    assert c.quantize_many([], TENTH) == c.dequantize_many([], "float32") == []
    for count in (0, 2, 4):
        with refused(str(count), "3 tensors"):
            c.quantize_many([tensor([1])] * 3, *[TENTH] * count)


@each_size
def test_an_error_names_the_position_of_its_tensor(tight, size):
    good, other = tensor(noise(SMALL)), tensor(noise(size))
    for position, to, word in ((0, {"dtype": "int7"}, "int7"), (3, INT8 | {"scale": [0]}, "scale")):
        xs, targets = [good, tensor(noise(70_000)), good, good, good], [TENTH] * 5
        xs[position], targets[position] = other, to
        with refused(f"tensor {position}: ", word):
            tight.quantize_many(xs, *targets)
    with refused("tensor 1: ", "scale"):
        tight.dequantize_many([works(tight), tensor([1], "int8")], "float32")


@each(
    ("flags", "count", "size", "calls"),
    [
        ([], 200, 768, 1),
        # More tensors, and more elements, than a reply may have room for.
        ([], 1100, 1, 2),
        ([], 20, 16_384, 2),
        (["--max-message-size=64KiB"], 20, 768, 2),
        # No replica could ever hold the shared message.
        (["--max-memory=1MiB"], 20, 16_384, 1 + 16 + 1),
    ],
    ids=label,
)
def test_small_tensors_share_calls_and_each_is_counted(world, flags, count, size, calls):
    replica, values = world.replica(*flags), noise(count, size)
    qs = world.connect(replica.unix).quantize_many(list(map(tensor, values)), TENTH)
    assert b"".join(q.data for q in qs) == tenths(values).tobytes()
    assert (replica.conversions(), replica.metric("quantwire_tensors_total")) == (calls, count)


@each_older
def test_many_tensors_work_on_a_replica_that_is_too_old_to_share_a_call(world, older):
    old, xs = world.older(older).tcp, [tensor(noise(1, 256))] * 3
    c = world.connect(old, retries=0)
    assert c.quantize_many(xs, INT8) == [c.quantize(x, INT8) for x in xs]
    c = world.connect(old, world.replica().tcp, retries=0)
    for _ in range(4):
        assert c.quantize_many(xs, {"dtype": "q4_k"}) == [c.quantize(xs[0], {"dtype": "q4_k"})] * 3


def test_a_shared_call_is_retried_and_its_timeout_is_for_the_whole_list(world):
    server, xs = world.scripted(fail(Code.UNAVAILABLE)), [tensor([0.1]), tensor([0.2])]
    assert [q.data for q in world.connect(server.tcp).quantize_many(xs, TENTH)] == [b"\1", b"\2"]
    assert server.calls == 2
    slow = world.scripted(*[hold(0.2)] * 4)
    with refused(code=Code.DEADLINE_EXCEEDED):
        world.connect(slow.tcp).quantize_many([*xs, tensor(noise(70_000))] * 2, TENTH, timeout=0.5)


@each("damage", ["missing", "extra", "no header", "no report", "short"])
def test_a_shared_reply_that_is_not_whole_is_never_returned(world, damage):
    def step(results, context):
        *sound, last = results
        if damage.startswith("no "):
            last.ClearField(damage.removeprefix("no "))
        if damage == "short":
            last.data = last.data[:-1]
        return iter(sound + [last] * {"missing": 0, "extra": 2}.get(damage, 1))

    with refused(code=Code.DATA_LOSS):
        world.connect(world.scripted(step).tcp).quantize_many([tensor(noise(SMALL))] * 3, INT8)


# Proxies and security


def proxied(proxy):
    names = ("http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return dict.fromkeys(names, f"http://{proxy.tcp}")


def test_loopback_and_unix_addresses_never_use_a_proxy(world):
    usual, other = world.replica(host="127.0.0.1"), world.replica()
    proxy, port = world.relay(usual.tcp, proxy=True), usual.tcp.rpartition(":")[2]
    works(world.connect(usual.tcp, env=proxied(proxy)))
    hosts = ("localhost", "LOCALHOST", "dns:///localhost", "0.0.0.0")
    for address in (
        usual.unix,
        other.tcp,
        f"{usual.tcp},{other.tcp}",
        *(f"{h}:{port}" for h in hosts),
    ):
        works(world.connect(address))
    assert proxy.seen == []


def test_another_address_follows_the_proxy_where_the_client_always_has(world):
    if world.client == "cpp":
        pytest.skip("it never uses a proxy, so it would look for the name on the network")
    proxy = world.relay(world.replica().tcp, proxy=True)
    works(world.connect("quantwire.invalid:50051", env=proxied(proxy)))
    assert set(proxy.seen) == {"quantwire.invalid:50051"}


CREDENTIALS = {
    "tls_ca": "ca.pem",
    "tls_cert": "client.pem",
    "tls_key": "client.key",
    "token_file": "token",
}


def credentials(secrets, **changes):
    return {option: secrets / name for option, name in (CREDENTIALS | changes).items() if name}


def test_the_right_certificates_and_token_get_through(world, guarded, secrets):
    right = credentials(secrets)
    works(world.connect(guarded.address, **right))
    works(world.connect(guarded.address, guarded.address, **right))
    works(world.connect(guarded.address, tls_server_name="quantwire.test", **right))
    # A Unix socket expects the name "localhost".
    works(world.connect(guarded.unix_address, lane="shared", **right))
    edited = {option: f"windows-{name}" for option, name in CREDENTIALS.items()}
    works(world.connect(guarded.address, **credentials(secrets, **edited)))


@each(
    ("changes", "options", "code"),
    [
        ({"token_file": None}, {}, Code.UNAUTHENTICATED),
        ({"token_file": "guess"}, {}, Code.UNAUTHENTICATED),
        ({"tls_cert": None, "tls_key": None}, {}, Code.UNAUTHENTICATED),
        (
            {"tls_cert": "stranger.pem", "tls_key": "stranger.key"},
            {},
            (Code.UNAUTHENTICATED, Code.UNAVAILABLE),
        ),
        (dict.fromkeys(CREDENTIALS), {}, Code.UNAVAILABLE),
        ({"tls_ca": "other-ca.pem"}, {}, Code.UNAVAILABLE),
        ({"tls_ca": None}, {"tls": True}, Code.UNAVAILABLE),
        ({}, {"tls_server_name": "other.test"}, Code.UNAVAILABLE),
    ],
    ids=label,
)
def test_wrong_credentials_get_nothing(world, guarded, secrets, changes, options, code):
    with refused(code=code):
        works(
            world.connect(guarded.address, retries=0, **credentials(secrets, **changes), **options)
        )


@each(
    ("changes", "word"),
    [
        ({"tls_ca": "token"}, "PEM"),
        ({"tls_key": None}, "tls_key"),
        ({"tls_key": "stranger.key"}, "tls_key"),
        ({"token_file": "lines"}, "token_file"),
        ({"token_file": "blank"}, "token_file"),
    ],
    ids=label,
)
def test_an_unusable_secret_is_named(world, guarded, secrets, changes, word):
    with refused(word):
        works(world.connect(guarded.address, retries=0, **credentials(secrets, **changes)))


def test_a_new_token_is_used_by_the_next_call(world, guarded, secrets, tmp_path):
    (token := tmp_path / "token").write_text("stale")
    c = world.connect(guarded.address, **credentials(secrets) | {"token_file": token})
    with refused(code=Code.UNAUTHENTICATED):
        works(c)
    token.write_text((secrets / "token").read_text())
    works(c)


# Silence. These come last, so that the work of the others does not count against their clocks.


@waits
@each(
    ("kind", "lane", "size"),
    [
        ("tcp", "stream", SMALL),
        # These fill the socket, so that not even a ping can be written.
        ("tcp", "stream", 3 * LARGE),
        ("unix", "stream", LARGE),
        ("unix", "auto", LARGE),
    ],
)
def test_a_frozen_replica_is_left_within_20_seconds_until_it_answers(world, kind, lane, size):
    frozen, other = world.replica(), world.replica()
    c = world.connect(getattr(frozen, kind), getattr(other, kind), lane=lane)
    call_until_all_serve(c, frozen, other, size=size)
    frozen.freeze()
    # One of the two has its turn.
    for _ in range(2):
        with within(20):
            works(c, size)
    # Past the time that it takes to give up a new connection, and to begin another.
    for _ in range(10):
        works(c, timeout=5)
        time.sleep(1)
    frozen.thaw()
    call_until_all_serve(c, frozen)


@waits
def test_a_replica_that_lets_a_call_time_out_is_avoided(world):
    frozen, other = world.replica(), world.replica()
    c = world.connect(frozen.tcp, other.tcp)
    call_until_all_serve(c, frozen, other)
    frozen.freeze()
    with refused(code=Code.DEADLINE_EXCEEDED):
        works(c, timeout=4)
        works(c, timeout=4)
    for _ in range(6):
        works(c, timeout=4)
    frozen.thaw()
    call_until_all_serve(c, frozen)


@waits
def test_a_replica_frozen_before_the_first_connection_is_passed_over(world):
    frozen, other = world.replica(), world.replica()
    frozen.freeze()
    for addresses in ((frozen.tcp, other.tcp), (other.unix, frozen.unix)):
        c = world.connect(*addresses)
        for _ in range(4):
            works(c, timeout=5)
    with refused(code=Code.UNAVAILABLE):
        works(world.connect(frozen.tcp, retries=0), timeout=20)


@waits
@each("lane", ["stream", "shared"])
def test_a_timeout_ends_a_call_to_the_only_server_which_works_when_it_wakes(world, lane):
    replica = world.replica()
    c = world.connect(replica.unix, lane=lane)
    works(c, LARGE)
    replica.freeze()
    for size in (LARGE, SMALL):
        with within(10), refused(code=Code.DEADLINE_EXCEEDED):
            works(c, size, timeout=0.5)
    replica.thaw()
    works(c, LARGE)


@waits
def test_a_silent_side_socket_leaves_the_stream(world):
    replica = world.replica()
    os.unlink(path := replica.unix.removeprefix("unix:") + ".shm")
    silent = world.enter_context(socket.socket(socket.AF_UNIX))
    silent.bind(path)
    silent.listen()
    assert works(world.connect(replica.unix), LARGE, timeout=20).report["lane"] == "stream"
    with refused(code=(Code.UNAVAILABLE, Code.FAILED_PRECONDITION)):
        works(world.connect(replica.unix, lane="shared", retries=0), LARGE, timeout=20)


@waits
def test_a_call_that_times_out_is_cancelled_on_the_server(world):
    server = world.scripted(hold(0), hold(60, ended := threading.Event()))
    c = world.connect(server.tcp)
    works(c)
    with refused(code=Code.DEADLINE_EXCEEDED):
        works(c, timeout=5)
    assert ended.wait(30)


@waits
@each_size
def test_a_slow_answer_is_waited_for(world, size):
    server = world.scripted(hold(25))
    works(world.connect(server.tcp, retries=0), size)
    assert server.calls == 1


@waits
@each("age", ["new", pytest.param("release", marks=pytest.mark.slow)])
def test_pings_neither_offend_a_server_nor_drop_one_that_stalls_for_a_moment(world, age):
    replica = world.replica() if age == "new" else world.older(age)
    relay = world.relay(replica.tcp)
    c = world.connect(relay.tcp, retries=0)
    works(c)
    for _ in range(8):
        replica.freeze()
        time.sleep(2)
        replica.thaw()
        time.sleep(2)
    works(c)
    assert len(relay.seen) == 1
