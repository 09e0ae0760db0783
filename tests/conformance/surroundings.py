"""What a client meets on loopback: servers that freeze and restart, scripted ones, and proxies."""

import collections
import contextlib
import functools
import itertools
import os
import random
import signal
import socket
import socketserver
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from driven import Driven, Tensor

from quantwire.v1 import quantizer_pb2, quantizer_pb2_grpc


class Replica:
    """A real server, whose `tcp` and `unix` addresses outlast its restarts."""

    def __init__(self, start, folder, *flags, host=None):
        # An address of its own, where no other process takes the port while it is down.
        host = host or "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in "xyz")
        self.tcp, self.unix, self._start = f"{host}:0", f"unix:{folder}/s", start
        self.start(*flags)

    def start(self, *flags):
        self._server = self._start(f"--listen={self.tcp},{self.unix}", *flags)
        self.tcp = self._server.address

    def stop(self, ending=signal.SIGKILL):
        self._server.process.send_signal(ending)
        self._server.process.wait()

    def freeze(self):
        self._server.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._server.process.pid, os.WSTOPPED)

    def thaw(self):
        self._server.process.send_signal(signal.SIGCONT)

    def metric(self, name, label=""):
        """The sum of the samples of that name which have the label."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self._server.http}/metrics") as page:
            samples = [line.rsplit(" ", 1) for line in page.read().decode().splitlines() if line]
        return sum(float(v) for key, v in samples if key.partition("{")[0] == name and label in key)

    def conversions(self):
        return self.metric("grpc_server_started_total", '"Convert')


class Scripted(quantizer_pb2_grpc.QuantizerServicer):
    """Passes calls on to a real server, and each conversion's replies through the next step.

    A step is a generator function of the replies and the context. `calls` counts conversions.
    """

    def __init__(self, stub, *script):
        self._stub, self._script, self.calls = stub, collections.deque(script), 0
        # The real server's rule for pings.
        options = [
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 5000),
            ("grpc.so_reuseport", 0),
        ]
        self._server = grpc.server(ThreadPoolExecutor(4), options=options)
        quantizer_pb2_grpc.add_QuantizerServicer_to_server(self, self._server)
        self.tcp = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def GetCapabilities(self, request, context):
        return self._stub.GetCapabilities(request)

    def _play(self, replies, context):
        self.calls += 1
        return self._script.popleft()(replies, context) if self._script else iter(replies)

    def Convert(self, request, context):
        return next(
            self._play([self._stub.Convert(request)], context), quantizer_pb2.ConvertResponse()
        )

    def ConvertMany(self, request, context):
        results = self._play(self._stub.ConvertMany(request).results, context)
        return quantizer_pb2.ConvertManyResponse(results=results)

    def ConvertStream(self, requests, context):
        return self._play(self._stub.ConvertStream(requests), context)


class Older(Scripted):
    """Stands in for the last release, in its words. Like it, it ignores a field that it lacks."""

    LACKS = ("q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "nvfp4")
    IGNORES = ("importance", "normalization")

    def GetCapabilities(self, request, context):
        reply = super().GetCapabilities(request, context)
        types = [info for info in reply.types if info.name not in self.LACKS]
        return quantizer_pb2.GetCapabilitiesResponse(types=types, limits=reply.limits)

    def _read(self, request, context):
        header, invalid = request.header, grpc.StatusCode.INVALID_ARGUMENT
        for word in self.IGNORES:
            if word in header.streamed:
                context.abort(invalid, f'streamed has "{word}", but may name only the source\'s or')
            if hasattr(header, word) and request.HasField("header"):
                header.ClearField(word)
        for side in ("source", "target"):
            encoding = getattr(header, side, None)
            if (dtype := getattr(encoding, "dtype", "")) in self.LACKS:
                context.abort(invalid, f'{side}.dtype is "{dtype}", but must be one of: float64')
            if dtype:
                encoding.ClearField("tensor_scale")
        return request

    def Convert(self, request, context):
        return super().Convert(self._read(request, context), context)

    def ConvertMany(self, request, context):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "there is no method ConvertMany")

    def ConvertStream(self, requests, context):
        first = self._read(next(requests), context)
        return super().ConvertStream(itertools.chain([first], requests), context)

    def Observe(self, requests, context):
        return self._stub.Observe(itertools.chain([self._read(next(requests), context)], requests))


class Relay(socketserver.ThreadingTCPServer):
    """Joins each connection to `target`, and lists them in `seen`.

    As a `proxy` it first takes an HTTP CONNECT, whose address it lists and otherwise ignores.
    """

    daemon_threads = True

    def __init__(self, target, proxy=False):
        super().__init__(("127.0.0.1", 0), None)
        host, port = target.rsplit(":", 1)
        self._target, self._proxy, self.seen = (host, int(port)), proxy, []
        self.tcp = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, peer):
        if self._proxy:
            with near.makefile("rb", buffering=0) as lines:
                self.seen.append(lines.readline().split()[1].decode())
                while lines.readline().strip():
                    pass
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            self.seen.append(peer)
        with socket.create_connection(self._target) as far:
            threading.Thread(target=self._pump, args=(far, near), daemon=True).start()
            self._pump(near, far)

    @staticmethod
    def _pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class World(contextlib.ExitStack):
    """Starts things for one case and one client, whose name is `client`, and ends them after it."""

    def __init__(self, client, command, start_server, stub, driver=None):
        super().__init__()
        self.client, self._command, self._driver = client, command, driver
        self._start_server, self._stub = start_server, stub
        self.on_connect = lambda: None

    def _own(self, thing):
        self.callback(thing.stop)
        return thing

    def folder(self):
        return self.enter_context(tempfile.TemporaryDirectory(prefix="qw-"))

    def replica(self, *flags, host=None):
        return self._own(Replica(self._start_server, self.folder(), *flags, host=host))

    def older(self, kind):
        """The last "release", which ./dev release builds, or a "mock" of it."""
        if kind == "mock":
            return self._own(Older(self._stub))
        programs = Path(os.environ["QUANTWIRE_RELEASE_DIR"]) / "build" / "bin"
        start = functools.partial(self._start_server, bin_dir=programs)
        return self._own(Replica(start, self.folder()))

    def scripted(self, *script):
        return self._own(Scripted(self._stub, *script))

    def relay(self, target, proxy=False):
        return self._own(Relay(target, proxy))

    def connect(self, *addresses, env=None, **options):
        """The client, which replaces any that this gave before."""
        if env or not self._driver:
            self._driver = self._own(Driven(self._command, env))
        self._driver.connect(address=",".join(addresses), **options)
        self.on_connect()
        return self._driver

    def meanwhile(self, function, *arguments, **options):
        """The future of a call in another thread."""
        pool = ThreadPoolExecutor(1)
        self.callback(pool.shutdown, wait=False)
        return pool.submit(function, *arguments, **options)


def convert_directly(stub, x, to, **header):
    """What the server gives for one message, with no client in between."""

    def message(encoding):
        clamp = encoding.get("clamp")
        return encoding | {"clamp": clamp and {"low": clamp[0], "high": clamp[1]}}

    if "importance" in header:
        header["streamed"] = ["importance"]
    header |= {"shape": x.shape, "source": message(x.encoding), "target": message(to)}
    replies = list(
        stub.ConvertStream(iter([quantizer_pb2.ConvertRequest(header=header, data=x.data)]))
    )
    encoding = {}
    for part in (replies[0].header.encoding, *(reply.parameters for reply in replies)):
        for field, value in part.ListFields():
            if field.name == "clamp":
                encoding["clamp"] = [value.low, value.high]
            elif isinstance(value, str | int):
                encoding[field.name] = value
            else:
                encoding.setdefault(field.name, []).extend(value)
    data = b"".join(reply.data for reply in replies)
    return Tensor(list(replies[0].header.shape), encoding, data)
