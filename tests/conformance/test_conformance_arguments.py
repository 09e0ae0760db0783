"""How every client refuses a bad argument."""

from dataclasses import replace

import numpy as np
import pytest
from cases import INF, INT8, NAN, TENTH, each, each_size, label, noise, pixels, refused, works
from driven import tensor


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
        *(
            (bad, {}, "HOST:PORT")
            for bad in ("", "unix:", "/q.sock", "127.0.0.1:1,", "http://localhost:1")
        ),
        ("127.0.0.1:1", {"retries": -1}, "retries"),
        ("127.0.0.1:1", {"token_file": "s3://bucket/token"}, "URL"),
        ("127.0.0.1:1", {"tls_ca": "file:///ca.pem"}, "URL"),
    ],
    ids=label,
)
def test_a_bad_address_or_option_is_refused_before_any_call(world, address, options, word):
    with refused(word):
        world.connect(address, **options)
