"""Retries, deadlines and cancellation, against a scripted server."""

import collections
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from oracle import eventually, start_python

import quantwire as qw
from quantwire.v1 import quantizer_pb2, quantizer_pb2_grpc

Code, Reply = grpc.StatusCode, quantizer_pb2.ConvertResponse
HEADER = {"shape": [2], "encoding": {"dtype": "int8"}, "byte_count": 2}
WHOLE = Reply(header=HEADER, data=b"\x01\x02", report={"count": 2})
HANG = object()


class Scripted(quantizer_pb2_grpc.QuantizerServicer):
    """Answers each conversion with the script's next step, and then with a whole result."""

    def __init__(self, *script):
        self.script, self.calls = collections.deque(script), 0
        self.hanging, self.cancelled = threading.Event(), threading.Event()
        self.server = grpc.server(ThreadPoolExecutor(2))
        quantizer_pb2_grpc.add_QuantizerServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def GetCapabilities(self, request, context):
        limits = {"max_message_size": 4 << 20, "max_parameters": 1000}
        return quantizer_pb2.GetCapabilitiesResponse(limits=limits)

    def Convert(self, request, context):
        self.calls += 1
        step = self.script.popleft() if self.script else WHOLE
        if step is HANG:
            context.add_callback(self.cancelled.set)
            self.hanging.set()
            self.cancelled.wait(60)
            return Reply()
        if isinstance(step, tuple):
            context.set_trailing_metadata([("quantwire-limit", limit) for limit in step[1:]])
            context.abort(step[0], "scripted failure")
        return step

    def ConvertStream(self, requests, context):
        yield self.Convert(next(requests), context)


@pytest.fixture
def scripted():
    servers = []
    yield lambda *script: servers.append(Scripted(*script)) or servers[-1]
    for server in servers:
        server.server.stop(0)


def convert(client, elements=2, **options):
    return client.quantize(np.ones(elements, np.float32), "int8", scale=1, **options).data.tolist()


def code_of(call, *arguments, **options):
    with pytest.raises(qw.Error) as caught:
        call(*arguments, **options)
    assert not isinstance(caught.value, ValueError)
    return caught.value.code


@pytest.mark.parametrize(
    "failure",
    [
        (Code.UNAVAILABLE,),
        (Code.CANCELLED,),
        (Code.RESOURCE_EXHAUSTED, "max_streams"),
        (Code.RESOURCE_EXHAUSTED, "max_memory"),
    ],
)
def test_a_failure_that_may_pass_is_retried(scripted, failure):
    server = scripted(failure)
    with qw.Client(server.address) as client:
        assert convert(client) == [1, 2]
    assert server.calls == 2


@pytest.mark.parametrize(
    "failure",
    [(Code.INTERNAL,), (Code.UNAUTHENTICATED,), (Code.RESOURCE_EXHAUSTED, "max_parameters")],
)
def test_any_other_failure_is_raised_at_once(scripted, failure):
    server = scripted(failure)
    with qw.Client(server.address) as client:
        assert code_of(convert, client) == failure[0]
    assert server.calls == 1


def test_retries_are_bounded_and_back_off(scripted):
    server, start = scripted(*[(Code.UNAVAILABLE,)] * 9), time.monotonic()
    with qw.Client(server.address, retries=2) as client:
        assert code_of(convert, client) == Code.UNAVAILABLE
    assert server.calls == 3
    assert time.monotonic() - start >= 0.15


def test_retries_end_with_the_deadline(scripted):
    server = scripted(*[(Code.UNAVAILABLE,)] * 99)
    with qw.Client(server.address, retries=98) as client:
        assert code_of(convert, client, timeout=0.5) in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
    assert server.calls <= 4


def test_replicas_take_turns_and_stand_in_for_each_other(scripted):
    a, b = scripted(), scripted()
    with qw.Client(f"{a.address}, {b.address}", retries=0) as client:
        eventually(lambda: convert(client) and a.calls and b.calls)
        a.calls = b.calls = 0
        for _ in range(6):
            convert(client)
        assert (a.calls, b.calls) == (3, 3)
        a.server.stop(0).wait()
        for _ in range(6):
            convert(client)
        assert (a.calls, b.calls) == (3, 9)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(),
        Reply(header=HEADER, data=b"\x01\x02"),
        Reply(header=HEADER, data=b"\x01", report={"count": 2}),
        Reply(header=HEADER, data=b"\x01\x02\x03", report={"count": 2}),
    ],
)
@pytest.mark.parametrize("elements", [2, 1 << 20], ids=["unary", "streaming"])
def test_a_result_that_is_not_whole_is_never_returned(scripted, reply, elements):
    with qw.Client(scripted(reply).address) as client:
        assert code_of(convert, client, elements) == Code.DATA_LOSS


@pytest.mark.parametrize("elements", [2, 1 << 20], ids=["unary", "streaming"])
class TestAHangingCall:
    def test_ends_at_its_timeout(self, scripted, elements):
        with qw.Client(scripted(HANG).address) as client:
            assert code_of(convert, client, elements, timeout=0.5) == Code.DEADLINE_EXCEEDED

    def test_is_cancelled_by_closing_the_client(self, scripted, elements):
        server = scripted(HANG)
        with ThreadPoolExecutor(1) as pool, qw.Client(server.address) as client:
            call = pool.submit(convert, client, elements)
            assert server.hanging.wait(30)
        assert code_of(call.result) == Code.CANCELLED
        assert server.cancelled.wait(30)
        assert code_of(convert, client) == Code.CANCELLED

    def test_is_cancelled_by_ctrl_c_and_the_client_goes_on(self, scripted, elements):
        code = """
            c = qw.Client(sys.argv[1])
            try:
                c.quantize(np.ones(int(sys.argv[2])), "int8", scale=1)
            except KeyboardInterrupt:
                print(c.quantize([1, 2], "int8", scale=1).data, flush=True)
                sys.stdin.read()
        """
        server = scripted(HANG)
        with start_python(code, server.address, str(elements), stdin=subprocess.PIPE) as process:
            assert server.hanging.wait(30)
            # gRPC cancels a unary call only if the signal comes while it waits for the reply.
            stat = Path(f"/proc/{process.pid}/stat")
            eventually(lambda: stat.read_text().rpartition(") ")[2].startswith("S"))
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "[1 2]\n"
            assert server.cancelled.wait(30)
