"""Flags, variables and sockets at start-up."""

import json
import os
import re
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from calls import (
    MIB,
    TIMEOUT,
    Code,
    Stream,
    assert_serving,
    fails,
    floats,
    http_get,
    in_chunks,
    stub_for,
)

from quantwire.v1 import quantizer_pb2 as pb

OPERATIONS = Path(__file__).resolve().parents[2] / "docs" / "operations.md"


@pytest.fixture
def refusal(bin_dir):
    """Starts a server that must not start, and gives the message of its one line."""

    def start(*flags, env=None, codes=(1, 2)):
        given = {flag.partition("=")[0] for flag in flags}
        safe = {"--listen": "127.0.0.1:0", "--http-listen": ""}
        run = subprocess.run(
            [
                bin_dir / "quantwire-server",
                *(f"{k}={v}" for k, v in safe.items() if k not in given),
                *flags,
            ],
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            env={**os.environ, **(env or {})},
        )
        assert run.returncode in codes
        (line,) = run.stderr.splitlines()
        return json.loads(line)["message"]

    return start


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--no-such-flag", ["--no-such-flag"]),
        ("--threads=many", ["--threads", "many"]),
        ("--max-streams=0", ["--max-streams", "from 1"]),
        ("--max-streams=", ["--max-streams"]),
        ("--max-memory=12parsecs", ["--max-memory", "parsecs"]),
        ("--max-message-size=2GiB", ["--max-message-size"]),
        ("--idle-timeout=nan", ["--idle-timeout", "nan"]),
        ("--idle-timeout=3days", ["--idle-timeout", "3days", "30s"]),
        ("--idle-timeout=-1s", ["--idle-timeout", "from 0"]),
        ("--max-memory=1.5", ["--max-memory", "1.5GiB"]),
        ("--socket-mode=rw", ["--socket-mode", "660"]),
        ("--log-level=loud", ["--log-level", "debug"]),
        ("--isa=mmx", ["mmx", "scalar"]),
        ("--listen=", ["HOST:PORT"]),
        ("--listen=50051", ["50051", "HOST:PORT"]),
        ("--listen=127.0.0.1:70000", ["70000", "HOST:PORT"]),
        (
            "--listen=unix:/no/such/folder/s",
            ["folder/s: the folder /no/such/folder does not exist"],
        ),
        ("--listen=unix:/tmp/" + "x" * 120, ["107"]),
        ("--token-file=/no/such/file", ["--token-file", "No such file"]),
        ("--token-file=/dev/null", ["--token-file", "one line"]),
        ("--tls-cert=/dev/null", ["--tls-key"]),
    ],
)
def test_a_bad_flag_stops_the_start_with_one_line(refusal, flag, words):
    message = refusal(flag)
    assert all(word in message for word in words), message


def test_a_bad_variable_stops_the_start_and_is_named(refusal):
    assert "QUANTWIRE_MAX_STREAMS" in refusal(env={"QUANTWIRE_MAX_STREAMS": "0"})


@pytest.mark.parametrize("flag", ["token-file", "tls-cert", "tls-key", "tls-client-ca"])
def test_an_empty_security_flag_or_variable_stops_the_start(refusal, flag):
    variable = "QUANTWIRE_" + flag.upper().replace("-", "_")
    assert f"--{flag}: is empty" in refusal(f"--{flag}=", codes=[2])
    assert f"--{flag}: is empty" in refusal(env={variable: ""}, codes=[2])


def test_variables_stand_in_for_flags_and_flags_win(start_server):
    env = {"QUANTWIRE_MAX_MESSAGE_SIZE": "2MiB", "QUANTWIRE_THREADS": "5", "QUANTWIRE_ISA": ""}
    server = start_server("--threads=3", env=env)
    found = stub_for(server.address).GetCapabilities(pb.GetCapabilitiesRequest())
    assert (found.limits.max_message_size, found.threads) == (2 * MIB, 3)


def test_a_leading_zero_does_not_make_a_number_octal(start_server):
    server = start_server("--max-message-size=010MiB", env={"QUANTWIRE_THREADS": "010"})
    found = stub_for(server.address).GetCapabilities(pb.GetCapabilitiesRequest())
    assert (found.limits.max_message_size, found.threads) == (10 * MIB, 10)


@pytest.mark.parametrize(
    ("text", "size"),
    [("1.5GiB", 1536 * MIB), ("1.1 mb", 1_100_000), ("2Gi", 2048 * MIB), ("8192", 8192)],
)
def test_sizes_take_units_and_fractions(start_server, text, size):
    server = start_server(f"--max-region-size={text}", env={"QUANTWIRE_MAX_GROUP_SPAN": text})
    limits = stub_for(server.address).GetCapabilities(pb.GetCapabilitiesRequest()).limits
    assert (limits.max_region_size, limits.max_group_span) == (size, size)


@pytest.mark.parametrize("text", ["0.12", "0.12s", "120ms", "0.002 min"])
def test_times_take_units(start_server, text):
    server = start_server("--shutdown-grace=1m30s", env={"QUANTWIRE_IDLE_TIMEOUT": text})
    stream = Stream(stub_for(server.address))
    with fails(Code.DEADLINE_EXCEEDED, "idle_timeout, 0.12 s"):
        stream.read()
    stream.cancel()


def test_an_address_in_use_stops_the_start_and_leaves_its_owner_serving(server, refusal):
    for flag, address in [
        ("--listen", server.address),
        ("--listen", server.unix_address),
        ("--http-listen", server.http),
    ]:
        assert refusal(f"{flag}={address}") == f"cannot listen on {address}: Address already in use"
    assert_serving(stub_for(server.unix_address))


def test_a_file_in_a_sockets_place_is_left_alone(refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes").write_text("mine")
    assert "not a socket" in refusal("--listen=unix:notes")
    assert Path("notes").read_text() == "mine"


def test_a_dead_servers_socket_is_taken_over_and_removed_at_exit(
    start_server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("s", "s.shm"):
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(name)
    server = start_server("--listen=unix:s", "--socket-mode=606", "--http-listen=")
    assert server.http == ""
    assert_serving(stub_for("unix:s"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o606] * 2
    assert server.stop() == 0
    assert list(tmp_path.iterdir()) == []


def test_the_server_exits_when_its_input_closes(start_server):
    server = start_server()
    running = Stream(stub_for(server.address), in_chunks(floats(10))[0])
    running.read()
    server.process.stdin.close()
    assert server.process.wait(10) == 0
    running.cancel()


def test_the_manuals_command_serves(start_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = re.search(r"```sh\nquantwire-server (.*)", OPERATIONS.read_text())[1]
    server = start_server(*command.replace(":50051", ":0").split())
    assert_serving(stub_for(server.unix_address))


def test_the_manual_lists_every_metric_and_no_other(server):
    assert_serving(stub_for(server.address))
    served = re.findall(r"^# TYPE (\w+)", http_get(server, "/metrics")[1], re.MULTILINE)
    listed = re.findall(r"`((?:grpc_server|quantwire|process)_\w+)`", OPERATIONS.read_text())
    assert set(listed) == set(served)


def test_the_manual_lists_every_flag_with_its_default(bin_dir):
    text = subprocess.check_output([bin_dir / "quantwire-server", "--help"], text=True)
    flags = re.findall(r"^ +(--[a-z-]+)(?: [A-Z]+(?:\S*?=| \[)([^] \n]+))?", text, re.MULTILINE)
    assert ("--listen", "127.0.0.1:50051") in flags
    assert ("--http-listen", "127.0.0.1:50052") in flags
    manual = OPERATIONS.read_text()
    for flag, default in flags:
        assert flag == "--version" or f"| `{flag}` | {default and f'`{default}`'}" in manual
