"""What every remote client does about a server that is too old for a call."""

import pytest
from cases import LARGE, TENTH, each, each_older, fail, importance, noise, refused, works
from driven import Tensor, tensor
from grpc import StatusCode as Code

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


@each_older
def test_a_tensor_scale_is_never_left_to_a_server_that_would_ignore_it(world, older):
    old, x = world.older(older), tensor(noise(2, 256))
    c, given = world.connect(old.tcp), {"tensor_scale": [2]}
    q, statistics = c.quantize(x, TENTH), c.observe(x)
    q.encoding |= given
    for side, call in (
        ("target", lambda: c.quantize(x, TENTH | given)),
        ("target", lambda: c.calibrate(statistics, {"dtype": "int8"} | given)),
        ("source", lambda: c.dequantize(q)),
        ("source", lambda: c.observe(q)),
    ):
        with refused(f"{side}.tensor_scale is given, but int8 takes none"):
            call()
    with refused("nvfp4"):
        c.quantize(x, {"dtype": "nvfp4"} | given)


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
