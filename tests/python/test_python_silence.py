"""Servers that are frozen, and proxies that are in the way."""

import contextlib
import os
import signal

import grpc
import numpy as np
import pytest

import quantwire as qw
from quantwire._remote.replica import _is_local


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def convert(client, elements=4, **options):
    assert client.quantize(np.ones(elements, np.float32), "int8", scale=1, **options).data.all()


def test_a_timeout_holds_while_a_frozen_servers_socket_is_full(start_server, tmp_path, monkeypatch):
    server = start_server()
    (tmp_path / "s").symlink_to(server.unix_address.removeprefix("unix:"))
    monkeypatch.chdir(tmp_path)
    with qw.Client("unix:s", lane="stream") as client:
        convert(client, 400_000)
        with frozen(server), pytest.raises(qw.Error) as caught:
            convert(client, 400_000, timeout=0.5)
        assert caught.value.code == grpc.StatusCode.DEADLINE_EXCEEDED
        convert(client, 400_000)


def test_only_loopback_and_unix_addresses_count_as_this_machine():
    local = ["127.8.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "0.0.0.0:1", "a.LOCALHOST.:1"]
    assert all(map(_is_local, [*local, "localhost", "ipv6:[::1]:1", "dns:localhost:1", "unix:/s"]))
    assert not any(map(_is_local, ["192.0.2.1:1", "localhost.example:1", "127.example:1"]))
