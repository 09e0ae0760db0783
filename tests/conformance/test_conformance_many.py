"""Lists of tensors, in every client."""

import itertools

import numpy as np
from cases import (
    INT8,
    NAN,
    SMALL,
    TENTH,
    each,
    each_older,
    each_size,
    fail,
    hold,
    label,
    noise,
    refused,
    tenths,
    works,
)
from driven import tensor
from grpc import StatusCode as Code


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
