"""Several servers share one model, and one that dies or freezes costs only time."""

import contextlib
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gguf_files import model_keys, save

HOSTS = ["127.0.0.1", "127.0.0.2"]
# All but a few bytes of the model are one tensor.
WEIGHTS = np.random.default_rng(0).standard_normal((6000, 1024), np.float32).astype(np.float16)


def in_background(work, *arguments):
    def run():
        # Each of these ends when its socket is shut.
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()


class Relay:
    """Stands before a server. It counts the bytes for it, and sends it `fault` after 1 MB."""

    def __init__(self, server, address, fault):
        self.server, self.fault, self.passed = server, fault, 0
        self.sockets = [socket.create_server(address)]
        self.address = self.sockets[0].getsockname()
        in_background(self.accept)

    def accept(self):
        host, port = self.server.address.split(":")
        while True:
            near, _ = self.sockets[0].accept()
            self.sockets.append(near)
            try:
                far = socket.create_connection((host, int(port)))
            except ConnectionError:
                near.close()
                continue
            self.sockets.append(far)
            in_background(self.pour, near, far, True)
            in_background(self.pour, far, near, False)

    def pour(self, source, sink, counted):
        try:
            while data := source.recv(1 << 16):
                self.passed += len(data) * counted
                if self.fault and self.passed > 1e6:
                    self.server.process.send_signal(self.fault)
                sink.sendall(data)
        finally:
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.fault = None
        self.server.process.send_signal(signal.SIGCONT)
        for each in self.sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


def answer_with_hosts(dns):
    """Every name has the IPv4 addresses of HOSTS, and no others."""
    while (query := dns.recvfrom(512))[0]:
        packet, asker = query
        question = packet[12 : packet.index(0, 12) + 5]
        hosts = HOSTS if question.endswith(b"\0\1\0\1") else []
        records = [struct.pack(">3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(h) for h in hosts]
        head = packet[:2] + struct.pack(">5H", 0x8180, 1, len(hosts), 0, 0)
        dns.sendto(head + question + b"".join(records), asker)


@pytest.fixture
def replicas(start_server):
    """Gives the --server of two, as a list or as a name, and their relays."""
    with contextlib.ExitStack() as stack:

        def start(kind, fault=None):
            first = Relay(start_server("--threads=1"), (HOSTS[0], 0), None)
            port = first.address[1]
            second = Relay(start_server("--threads=1"), (HOSTS[1], port), fault)
            stack.callback(first.close)
            stack.callback(second.close)
            if kind == "list":
                return ",".join(f"{host}:{port}" for host in HOSTS), first, second
            dns = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            dns.bind((HOSTS[0], 0))
            in_background(answer_with_hosts, dns)
            return f"dns://{HOSTS[0]}:{dns.getsockname()[1]}/replicas.test:{port}", first, second

        yield start


@pytest.fixture
def convert(quantwire):
    """Checks that those servers give the file that the command makes alone."""
    save("in.gguf", model_keys("llama", 1), {"blk.0.ffn_up.weight": WEIGHTS})
    quantwire("quantize in.gguf alone.gguf --to q4_k")

    def through(servers, out="out.gguf"):
        quantwire(f"quantize in.gguf {out} --to q4_k --server {servers}")
        assert Path(out).read_bytes() == Path("alone.gguf").read_bytes()

    return through


@pytest.mark.parametrize("kind", ["list", "name"])
def test_each_replica_has_its_share_of_one_tensor(convert, replicas, kind):
    servers, *relays = replicas(kind)
    convert(servers)
    shares = [relay.passed / WEIGHTS.nbytes for relay in relays]
    assert min(shares) > 0.2
    assert sum(shares) < 1.01


@pytest.mark.parametrize("kind", ["list", "name"])
def test_a_replica_that_is_killed_in_the_middle_costs_only_time(convert, replicas, kind):
    servers, _, victim = replicas(kind, signal.SIGKILL)
    convert(servers)
    assert victim.server.process.wait(10) == -signal.SIGKILL


def test_a_replica_that_freezes_in_the_middle_is_left(quantwire, convert, replicas):
    def outlast(out, servers, _, victim):
        convert(servers, out)
        assert victim.passed > 1e6

    def outlast_in_a_cheap_call(servers, _, victim):
        # Such a tensor goes whole to one replica, and the next to the other.
        flags = f"--to q8_0 --server {servers}"
        quantwire(f"quantize two.gguf cheap.gguf {flags}")
        assert victim.passed > 1e6
        assert Path("cheap.gguf").read_bytes() == Path("cheap-alone.gguf").read_bytes()

    save("two.gguf", model_keys("llama", 1), {f"w{i}": WEIGHTS[:2000] for i in range(6)})
    quantwire("quantize two.gguf cheap-alone.gguf --to q8_0")
    frozen = [replicas(kind, signal.SIGSTOP) for kind in ("list", "name", "list")]
    start = time.monotonic()
    # At once, since each mostly waits.
    with ThreadPoolExecutor(3) as pool:
        runs = [
            pool.submit(outlast, "list.gguf", *frozen[0]),
            pool.submit(outlast, "name.gguf", *frozen[1]),
            pool.submit(outlast_in_a_cheap_call, *frozen[2]),
        ]
    for run in runs:
        run.result()
    # One wait of under 20 seconds, and not one for each part.
    assert time.monotonic() - start < 34


def test_a_replica_that_is_frozen_from_the_start_is_passed_over(convert, replicas):
    servers, _, victim = replicas("list")
    victim.server.process.send_signal(signal.SIGSTOP)
    convert(servers)
    assert victim.passed < 1e4
