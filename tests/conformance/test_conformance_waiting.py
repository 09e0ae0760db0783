"""What every remote client does about a silent server.

All cases marked `waits` are here, since they run together and no other may work on their clocks.
"""

import os
import socket
import threading
import time

import pytest
from cases import (
    LARGE,
    SMALL,
    call_until_all_serve,
    each,
    each_size,
    hold,
    refused,
    waits,
    within,
    works,
)
from grpc import StatusCode as Code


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
