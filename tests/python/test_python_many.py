"""What lists of tensors have only in Python. tests/conformance has the rest."""

import asyncio

import ml_dtypes
import numpy as np
import pytest

import quantwire as qw

X = np.random.default_rng(0).standard_normal((6, 8), np.float32)


@pytest.fixture(params=["remote", "embedded"])
def c(request, server):
    with qw.Client(server.unix_address) if request.param == "remote" else qw.Client.embedded() as c:
        yield c


def same(a, b):
    return [(q.shape, q.encoding, q.data.tobytes(), q.report) for q in a] == [
        (q.shape, q.encoding, q.data.tobytes(), q.report) for q in b
    ]


@pytest.mark.filterwarnings("ignore:each group holds one value")
def test_every_form_of_a_tensor_may_be_in_a_list(c):
    codes = qw.QuantizedTensor(np.arange(48, dtype=">i2").reshape(6, 8), "int16", scale=0.1)
    xs = [X, X.T, X[::2, ::-1], X.astype(">f4"), X.astype(ml_dtypes.bfloat16), X.tolist(), X > 0]
    xs += [(X * 9).astype(np.int64), np.array([*X, None], object)[:-1], codes, 2.5, X[0, 0]]
    alone = [c.quantize(x, "uint8") for x in xs]
    for _ in range(2):
        assert same(c.quantize_many(iter(xs), "uint8"), alone)


@pytest.mark.parametrize("fields", [{"scale": 0.1}, {"axis": 0, "scale": X[:, 0] ** 2}])
def test_keywords_apply_to_every_target(c, fields):
    for dtype in ("int8", ("int8", qw.Encoding("int4", profile="onnx"))):
        targets = dtype if isinstance(dtype, tuple) else [dtype] * 2
        alone = [c.quantize(X, to, **fields) for to in targets]
        assert same(c.quantize_many([X, X], dtype, **fields), alone)


def test_targets_may_come_as_the_tensors_do(c):
    xs, targets = {"boxes": X, "scores": X[0]}, {"boxes": "int8", "scores": "uint8"}
    qs = c.quantize_many(xs.values(), targets.values())
    assert [q.dtype for q in qs] == ["int8", "uint8"]
    assert same(c.quantize_many(xs.values(), (targets[name] for name in xs)), qs)


@pytest.mark.parametrize("to", ["int8", "uint8", "nf4", qw.Encoding("uint8", axis=0)], ids=str)
def test_like_tensors_keep_their_own_parameters_and_arrays(c, to):
    xs = [X * n + n % 3 for n in range(1, 300)]
    xs[100][0, 0] = np.nan
    qs = c.quantize_many(xs, to)
    with qw.Client.embedded() as embedded:
        alone = [embedded.quantize(x, to) for x in xs]
        values = [embedded.dequantize(q) for q in alone]
    assert same(qs, alone)
    assert {(q.scale.shape, q.scale.flags.writeable, q.data.flags.writeable) for q in qs} == {
        (alone[0].scale.shape, False, True)
    }
    np.testing.assert_array_equal(c.dequantize_many(qs), values, strict=True)


def test_reports_are_listed_and_added_up_and_a_warning_comes_once(c):
    large = qw.QuantizedTensor([1, 100], "int8", scale=1000)
    with pytest.warns(RuntimeWarning, match="infinit") as caught:
        c.dequantize_many([large] * 3, [np.float16, "float32", "half"])
    assert [warning.filename for warning in caught] == [__file__]
    assert [report.overflow_count for report in c.last_reports] == [1, 0, 1]
    assert (c.last_report.count, c.last_report.overflow_count) == (6, 2)
    assert [c.quantize(X, "int8").report] == c.last_reports


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c, _: c.quantize_many([X, X, "text", X], "int8"), "^tensor 2: x has dtype"),
        (lambda c, _: c.quantize_many([X, None], "int8"), "^tensor 1: x "),
        (lambda c, _: c.quantize_many([X] * 3, ["int8", "int8", 8]), "^tensor 2: dtype"),
        (lambda c, _: c.quantize_many([X, X], "int8", scale=[]), "^tensor 0: target.scale"),
        (lambda c, _: c.quantize_many([X, X], "int8", out=X), "no field 'out'"),
        (lambda c, q: c.dequantize_many([q, q, X]), "^tensor 2: q is a ndarray"),
        (lambda c, q: c.dequantize_many(q), "in a list"),
        (lambda c, _: c.quantize_many(X.tobytes(), "int8"), "in a list"),
        (lambda c, _: c.quantize_many({171: X, 172: X}, "int8"), "in a dict; give its values"),
        (
            lambda c, q: c.dequantize_many([q, qw.QuantizedTensor(q.data, q.encoding, offset=[])]),
            "^tensor 1: source.offset is empty",
        ),
    ],
)
def test_a_bad_argument_is_a_value_error_with_its_position(c, call, words):
    with pytest.raises(ValueError, match=words):
        call(c, c.quantize(X, "int8"))


def test_a_long_embedded_list_lets_other_tasks_run_and_can_be_cancelled():
    async def main():
        async with qw.aio.Client.embedded() as c:
            await c.quantize(X, "int8")
            call = asyncio.create_task(c.quantize_many([X] * 100_000, "int8"))
            for _ in range(100):
                await asyncio.sleep(0)
            assert call.cancel()

    asyncio.run(main())
