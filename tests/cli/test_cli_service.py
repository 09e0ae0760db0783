"""How the command, and so the C++ client, reaches a server."""

import datetime
import json
import signal
from pathlib import Path

import numpy as np
import pytest
import trustme
from numpy.testing import assert_array_equal

X = (np.arange(300_000) % 100).astype(np.float32)
QUANTIZE = ("quantize", "x.npy", "q.npy", "--to", "int8", "--scale", "1", "--force")


@pytest.fixture(autouse=True)
def _input(quantwire):
    np.save("x.npy", X)


def test_the_lane_is_shared_where_it_can_be_and_may_be_forced(quantwire, server):
    for flags, lane in [
        (["--server", server.unix_address, "--lane", "stream"], "stream"),
        (["--server", server.unix_address], "shared"),
        (["--server", server.address], "stream"),
    ]:
        assert f"{lane} lane" in quantwire(*QUANTIZE, *flags)
        assert_array_equal(np.load("q.npy"), X)
    error = quantwire(*QUANTIZE, "--server", server.address, "--lane", "shared", code=1)
    assert "unix:PATH" in error


def test_a_run_in_process_takes_the_flags_of_lanes_and_does_not_speak_of_them(quantwire):
    for lane in "auto", "stream", "shared":
        assert quantwire(*QUANTIZE, "--lane", lane, "--retries", 1).endswith(" 0 NaN\n")


@pytest.mark.parametrize("command", [" ".join(QUANTIZE), "inspect x.npy", "compare x.npy"])
def test_without_a_server_no_socket_is_opened(quantwire, server, command):
    watch = "-f -e trace=%network"
    assert quantwire.traced(watch, command) == (0, [])
    assert "connect" in quantwire.traced(watch, f"{command} --server {server.address}")[1]


def test_the_json_has_the_same_keys_in_process_as_through_a_server(quantwire, server):
    own = json.loads(quantwire(*QUANTIZE, "--json"))
    served = json.loads(quantwire(*QUANTIZE, "--json", "--server", server.address))
    assert [run["tensors"][0].pop("lane") for run in (own, served)] == ["embedded", "stream"]
    assert own == served


def test_any_number_of_threads_gives_the_same_codes(quantwire):
    # Far more than the 131,072 elements from which work is split.
    x = np.random.default_rng(0).standard_normal((3001, 1000), dtype=np.float32)
    np.save("x.npy", x)
    codes = np.rint(x / (np.abs(x).max(axis=1, keepdims=True) / np.float32(127)))
    for threads in 1, 2, 5:
        quantwire(f"quantize x.npy q.npy --to int8 --axis 0 --force --threads {threads}")
        assert_array_equal(np.load("q.npy"), codes)


def test_a_run_in_process_takes_only_threads_and_isa_from_the_environment(quantwire):
    quantwire(*QUANTIZE, env={"QUANTWIRE_TOKEN_FILE": "none", "QUANTWIRE_MAX_STREAMS": "0"})
    assert "mmx" in quantwire(*QUANTIZE, env={"QUANTWIRE_ISA": "mmx"}, code=2)
    bad = {"QUANTWIRE_THREADS": "abc", "QUANTWIRE_ISA": "mmx"}
    assert 'QUANTWIRE_THREADS is "abc"' in quantwire(*QUANTIZE, "--force", env=bad, code=2)
    quantwire(*QUANTIZE, "--force", "--threads=0", "--isa=scalar", env=bad)


def test_health_follows_the_server(quantwire, start_server):
    server = start_server("--shutdown-delay=60")
    assert quantwire("health", "--server", server.address) == f"{server.address}: serving\n"
    quantwire("health", env={"QUANTWIRE_SERVER": server.unix_address})
    server.process.terminate()
    while quantwire.start("health", "--server", server.address).communicate()[0]:
        pass
    assert "not serving" in quantwire("health", "--server", server.address, code=1)
    server.process.kill()
    server.process.wait()
    assert server.unix_address in quantwire("health", "--server", server.unix_address, code=1)


def test_a_frozen_server_meets_the_timeout(quantwire, start_server):
    server = start_server()
    server.process.send_signal(signal.SIGSTOP)
    quantwire("health", "--server", server.address, "--timeout", "0.2", code=1)
    quantwire(*QUANTIZE, "--server", server.address, "--timeout", "200ms", code=4)
    server.process.send_signal(signal.SIGCONT)
    quantwire(*QUANTIZE, "--server", server.address, "--timeout", "1m30s")
    assert "not a time" in quantwire(*QUANTIZE, "--timeout", "soon", code=2)
    assert "--timeout" in quantwire(*QUANTIZE, "--timeout", "0s", code=2)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    ca, stranger = trustme.CA(), trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    stranger.cert_pem.write_to_path(folder / "stranger-ca.pem")
    past = datetime.datetime(2001, 1, 1)
    for name, certificate in {
        "server": ca.issue_cert("quantwire.test"),
        "client": ca.issue_cert("client.test"),
        "expired": ca.issue_cert("client.test", not_after=past),
        "stranger": stranger.issue_cert("client.test"),
    }.items():
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "token").write_text("s3cret\n")
    return folder


@pytest.fixture(scope="module")
def secure(start_module_server, keys):
    return start_module_server(
        f"--tls-cert={keys}/server.pem",
        f"--tls-key={keys}/server.key",
        f"--tls-client-ca={keys}/ca.pem",
        f"--token-file={keys}/token",
    )


def credentials(keys, address, **changes):
    flags = {
        "tls_ca": "ca.pem",
        "tls_cert": "client.pem",
        "tls_key": "client.key",
        "token_file": "token",
    } | changes
    name = flags.pop("tls_server_name", "quantwire.test")
    files = [f"--{key.replace('_', '-')}={keys / file}" for key, file in flags.items() if file]
    return [f"--server={address}", f"--tls-server-name={name}", "--retries=0", *files]


def test_mutual_tls_and_a_token_open_both_lanes(quantwire, secure, keys):
    assert "stream lane" in quantwire(*QUANTIZE, *credentials(keys, secure.address))
    assert "shared lane" in quantwire(*QUANTIZE, *credentials(keys, secure.unix_address))
    assert_array_equal(np.load("q.npy"), X)


def test_a_token_file_may_come_from_a_windows_editor(quantwire, secure, keys):
    token = Path("token").resolve()
    token.write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    quantwire(*QUANTIZE, *credentials(keys, secure.address, token_file=token))


@pytest.mark.parametrize(
    "change",
    [
        {"tls_cert": None, "tls_key": None},
        {"tls_cert": "stranger.pem", "tls_key": "stranger.key"},
        {"tls_cert": "expired.pem", "tls_key": "expired.key"},
        {"tls_ca": "stranger-ca.pem"},
        {"tls_ca": None},
        {"tls_server_name": "other.test"},
        {"token_file": None},
    ],
    ids=str,
)
def test_wrong_credentials_are_refused(quantwire, secure, keys, change):
    quantwire(*QUANTIZE, *credentials(keys, secure.address, **change), code=4)


def test_a_key_of_another_certificate_is_named(quantwire, secure, keys):
    flags = credentials(keys, secure.address, tls_key="stranger.key")
    assert "stranger.key is not the unencrypted key" in quantwire(*QUANTIZE, *flags, code=2)


def test_a_wrong_token_is_refused_and_never_printed(quantwire, secure, keys):
    token = Path("token").resolve()
    token.write_text("guess")
    error = quantwire(*QUANTIZE, *credentials(keys, secure.address, token_file=token), code=4)
    assert "token" in error
    assert "guess" not in error


def test_health_needs_tls_but_no_certificate_or_token(quantwire, secure, keys):
    quantwire("health", "--server", secure.address, code=1)
    trust = {"QUANTWIRE_TLS_CA": f"{keys}/ca.pem", "QUANTWIRE_TLS_SERVER_NAME": "quantwire.test"}
    quantwire("health", "--server", secure.address, env=trust)
