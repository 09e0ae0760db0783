"""SIGTERM, and replicas that restart under load."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from calls import (
    SCALE,
    TIMEOUT,
    Code,
    Region,
    Stream,
    assert_serving,
    connect,
    data_of,
    fails,
    floats,
    http_get,
    in_chunks,
    int8_bytes,
    metric,
    stub_for,
    wait_for,
    whole,
)
from grpc_health.v1 import health_pb2, health_pb2_grpc

import quantwire as qw

Health = health_pb2.HealthCheckResponse


def half_sent(server, x):
    start, first, *rest = in_chunks(x, x.nbytes // 2)
    stream = Stream(stub_for(server.address), start, first)
    return stream, [stream.read()], rest


def test_after_sigterm_the_server_is_not_ready_but_serves_through_the_delay(start_server):
    server = start_server("--shutdown-delay=60")
    health = health_pb2_grpc.HealthStub(connect(server.address))
    watch = health.Watch(health_pb2.HealthCheckRequest(), timeout=TIMEOUT)
    assert next(watch).status == Health.SERVING
    server.process.terminate()
    assert next(watch).status == Health.NOT_SERVING
    assert health.Check(health_pb2.HealthCheckRequest()).status == Health.NOT_SERVING
    assert (http_get(server, "/readyz")[0], http_get(server, "/livez")[0]) == (503, 200)
    assert_serving(stub_for(server.address))
    server.process.kill()


def test_running_tensors_finish_and_idle_calls_do_not_hold_the_exit_up(start_server):
    server = start_server("--shutdown-grace=300")
    x = floats(100_000)
    running, replies, rest = half_sent(server, x)
    going_on, _, _ = half_sent(server, x)
    idle = Stream(stub_for(server.unix_address), whole(x))
    idle.read_to_report()
    watch = health_pb2_grpc.HealthStub(connect(server.address)).Watch(
        health_pb2.HealthCheckRequest()
    )
    next(watch)
    idle_connection = stub_for(server.address)
    assert_serving(idle_connection)
    region = Region(server, 4096)

    server.process.terminate()
    with fails(Code.UNAVAILABLE, "shutting down"):
        idle.read()
    idle.cancel()
    with fails(Code.UNAVAILABLE):
        assert_serving(stub_for(server.address))
    assert data_of(replies + running.finish(*rest)) == int8_bytes(x)
    with fails(Code.UNAVAILABLE, tensor=1):
        going_on.finish(*rest, whole(x))
    assert server.process.wait(15) == 0
    assert region.connection.recv(1) == b""
    region.close()


def test_a_tensor_that_outlasts_the_grace_period_is_cut_off_and_the_exit_is_clean(start_server):
    server = start_server("--shutdown-grace=0.2")
    stalled, _, _ = half_sent(server, floats(1000))
    assert server.stop() == 0
    assert json.loads(server.log[-1])["unfinished_calls"] == 1
    with fails(Code.UNAVAILABLE):
        list(stalled.call)
    stalled.cancel()


def test_an_old_connection_is_replaced_without_harm_to_its_stream(start_server):
    server = start_server("--max-connection-age=0.2")
    stub = stub_for(server.address)
    x = floats(1000)
    start, *rest = in_chunks(x)
    stream = Stream(stub, start)
    stream.read()
    before = metric(server, "process_open_fds")

    def connections_added():
        try:
            assert_serving(stub)
        except grpc.RpcError as error:
            # A call can cross the server's GOAWAY. The clients retry it, but a bare stub does not.
            assert error.code() == grpc.StatusCode.UNAVAILABLE
        return metric(server, "process_open_fds") > before

    wait_for(connections_added, True)
    assert data_of(stream.finish(*rest)) == int8_bytes(x)


@pytest.mark.parametrize("kind", ["address", "unix_address"])
def test_replicas_restart_in_turn_under_load_and_no_call_fails(
    start_server, tmp_path, monkeypatch, kind
):
    monkeypatch.chdir(tmp_path)
    listen = ["127.0.0.1:0"] * 2 if kind == "address" else ["unix:a", "unix:b"]
    replicas = [start_server(f"--listen={address}") for address in listen]
    addresses = [getattr(replica, kind) for replica in replicas]
    done = threading.Event()

    def load(client, size):
        x = floats(size, seed=size)
        expected = int8_bytes(x)
        while not done.is_set():
            assert client.quantize(x, "int8", scale=SCALE).data.tobytes() == expected

    def await_traffic(replica):
        wait_for(lambda: metric(replica, "quantwire_tensors_total") >= 10, True)

    with qw.Client(",".join(addresses)) as client, ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, client, size) for size in (10, 768, 300_000, 3_000_000)]
        try:
            for stop, code in [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)]:
                for i, address in enumerate(addresses):
                    await_traffic(replicas[0])
                    await_traffic(replicas[1])
                    replicas[i].process.send_signal(stop)
                    assert replicas[i].process.wait(TIMEOUT) == code
                    replicas[i] = start_server(f"--listen={address}")
            await_traffic(replicas[1])
        finally:
            done.set()
            for finished in loads:
                finished.result()
