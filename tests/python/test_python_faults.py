"""Cancellation, against a server that hangs."""

import signal
import subprocess
import threading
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


class Hanging(quantizer_pb2_grpc.QuantizerServicer):
    """Hangs on its first conversion, and answers the others."""

    def __init__(self):
        self.hanging, self.cancelled = threading.Event(), threading.Event()
        self.server = grpc.server(ThreadPoolExecutor(2))
        quantizer_pb2_grpc.add_QuantizerServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def GetCapabilities(self, request, context):
        limits = {"max_message_size": 4 << 20, "max_parameters": 1000}
        return quantizer_pb2.GetCapabilitiesResponse(limits=limits)

    def Convert(self, request, context):
        if not self.hanging.is_set():
            context.add_callback(self.cancelled.set)
            self.hanging.set()
            self.cancelled.wait(60)
            return Reply()
        return WHOLE

    def ConvertStream(self, requests, context):
        yield self.Convert(next(requests), context)


@pytest.fixture
def server():
    yield (hanging := Hanging())
    hanging.server.stop(0)


def convert(client, elements=2, **options):
    return client.quantize(np.ones(elements, np.float32), "int8", scale=1, **options).data.tolist()


def code_of(call, *arguments, **options):
    with pytest.raises(qw.Error) as caught:
        call(*arguments, **options)
    assert not isinstance(caught.value, ValueError)
    return caught.value.code


@pytest.mark.parametrize("elements", [2, 1 << 20], ids=["unary", "streaming"])
class TestAHangingCall:
    def test_is_cancelled_by_closing_the_client(self, server, elements):
        with ThreadPoolExecutor(1) as pool, qw.Client(server.address) as client:
            call = pool.submit(convert, client, elements)
            assert server.hanging.wait(30)
        assert code_of(call.result) == Code.CANCELLED
        assert server.cancelled.wait(30)
        assert code_of(convert, client) == Code.CANCELLED

    def test_is_cancelled_by_ctrl_c_and_the_client_goes_on(self, server, elements):
        code = """
            c = qw.Client(sys.argv[1])
            try:
                c.quantize(np.ones(int(sys.argv[2])), "int8", scale=1)
            except KeyboardInterrupt:
                print(c.quantize([1, 2], "int8", scale=1).data, flush=True)
                sys.stdin.read()
        """
        with start_python(code, server.address, str(elements), stdin=subprocess.PIPE) as process:
            assert server.hanging.wait(30)
            # gRPC cancels a unary call only if the signal comes while it waits for the reply.
            stat = Path(f"/proc/{process.pid}/stat")
            eventually(lambda: stat.read_text().rpartition(") ")[2].startswith("S"))
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "[1 2]\n"
            assert server.cancelled.wait(30)
