"""How every client works within a server's limits, in two passes if need be."""

import contextlib

import numpy as np
from cases import (
    INT8,
    LARGE,
    SMALL,
    call_until_all_serve,
    each,
    importance,
    label,
    noise,
    refused,
    works,
)
from driven import tensor
from grpc import StatusCode as Code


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
