import pickle

import grpc
import numpy as np
import pytest
from oracle import gaussian

import quantwire as qw

X = gaussian((4, 6))
Q = qw.QuantizedTensor(np.zeros((4, 6), np.int8), "int8", scale=1)

# The arguments of quantize, and what the message must name.
QUANTIZE = [
    ({"scale": 1e39}, "target.scale"),
    ({"scale": []}, "target.scale is empty"),
    ({"scale": "0.1"}, "scale has dtype"),
    ({"scale": np.ones((2, 4)), "axis": 1, "block_size": 3}, r"shape \[2, 4\].*\[4, 2\]"),
    ({"scale": 1, "zero_point": 0.5}, "zero_point holds 0.5"),
    ({"scale": 1, "zero_point": 2**32}, "zero_point holds 4294967296"),
    ({"axis": 1.0}, "axis is 1.0"),
    ({"axis": 2**63}, "axis"),
    ({"clamp": (1, 2, 3)}, "clamp"),
    ({"symmetric": "no"}, "symmetric"),
    ({"zeropoint": 1}, "no field 'zeropoint'"),
    ({"dtype": "int\udc80"}, "dtype"),
    ({"dtype": 8}, "dtype is 8"),
    ({"x": X.astype(complex)}, "complex128"),
    ({"x": ["a"]}, "real numbers"),
    ({"x": None}, "real numbers"),
    ({"x": [[1], [2, 3]]}, "cannot be read as an array"),
    ({"x": np.ma.masked_less(X, 0)}, "masked"),
    ({"x": np.zeros((1,) * 9)}, "shape"),
    ({"out": np.empty((4, 6), np.uint8)}, "out has dtype uint8"),
    ({"out": np.empty((6, 4), np.int8)}, "out has shape"),
    ({"out": np.empty((6, 4), np.int8).T}, "C-contiguous"),
    ({"out": np.frombuffer(bytes(24), np.int8).reshape(4, 6)}, "writable"),
    ({"out": X.ravel().view(np.int8)[:24].reshape(4, 6)}, "overlaps"),
    ({"out": np.empty(11, np.uint8), "dtype": "int4"}, "out has 11 bytes"),
    ({"out": np.zeros((4, 6), np.int8).astype(object)}, "writable"),
    ({"x": np.array([X[0], X[1], X[2, :5]], object)}, r"row 2 has shape \[5\].* row 0 .*\[6\]"),
    ({"x": np.array([X[0], None], object)}, "row 1 is None"),
    ({"x": np.array(["1.5"], object)}, "real numbers"),
    ({"timeout": "soon"}, "timeout"),
    ({"timeout": "3 days"}, "timeout"),
]


def refused(match):
    return pytest.raises(ValueError, match=match, check=is_invalid_argument)


def is_invalid_argument(error):
    return isinstance(error, qw.Error) and error.code == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(("arguments", "message"), QUANTIZE)
def test_a_bad_argument_is_named_and_the_next_call_works(client, arguments, message):
    with refused(message):
        client.quantize(**{"x": X, "dtype": "int8"} | arguments)
    assert client.quantize([2.0], "int8", scale=1).data.tolist() == [2]


def test_each_operation_refuses_what_belongs_to_another(client):
    with refused("must be a QuantizedTensor"):
        client.dequantize(Q.data)
    with refused("int8"):
        client.dequantize(Q, "int8")
    with refused("int8"):
        client.cast(X, "int8")
    with refused("source.scale"):
        client.dequantize(qw.QuantizedTensor(Q.data, "int8"))


@pytest.mark.parametrize("size", [0, 4095, 4097, 20_000])
def test_packed_data_of_the_wrong_length_is_refused(client, tight_client, size):
    with refused("needs 4096"):
        qw.QuantizedTensor(bytes(size), "int4", shape=[8192], scale=1)
    blocks = qw.QuantizedTensor(bytes(size), "q4_0", shape=[8192])
    for c in (client, tight_client):
        with refused("data|bytes"):
            c.dequantize(blocks)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([200], "int8"), "data holds 200"),
        (([0.5], "int8"), "data holds 0.5"),
        ((b"abc", "int16"), "3 bytes"),
        ((b"abcd", "int8", [5]), "needs 5"),
        ((b"abcd", "int8", [-4]), "negative"),
        ((b"abcd", "int4"), "shape is needed"),
        ((np.zeros(4, np.int8), "int4", [4]), "packed"),
        ((np.zeros(4, np.float32), "float8_e5m2"), "float32"),
    ],
)
def test_codes_that_do_not_fit_their_type_or_shape_are_refused(arguments, message):
    with refused(message):
        qw.QuantizedTensor(*arguments, scale=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lane": "fast"}, "auto, stream, shared"),
        ({"tls_ca": "missing.pem"}, "tls_ca cannot be read"),
    ],
)
def test_a_bad_option_is_refused_before_connecting(options, message):
    with refused(message):
        qw.Client(**options)


def test_errors_survive_pickling(tight_server):
    tight_client = qw.Client(tight_server.address)
    for call in (lambda: qw.Encoding(8), lambda: tight_client.observe(np.zeros((2, 300)), axis=1)):
        with pytest.raises(qw.Error) as caught:
            call()
        error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
    assert copy.limit == "max_parameters"
