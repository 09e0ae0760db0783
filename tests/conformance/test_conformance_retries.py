"""Which failures every remote client retries, and on which replica."""

import signal
import threading
import time

from cases import (
    LARGE,
    SMALL,
    call_until_all_serve,
    each,
    each_size,
    eventually,
    fail,
    label,
    refused,
    works,
)
from grpc import StatusCode as Code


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
