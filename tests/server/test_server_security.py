"""TLS, client certificates and the bearer token."""

import contextlib
import datetime
import json
import subprocess
import time

import grpc
import pytest
import trustme
from calls import TIMEOUT, Code, assert_serving, connect, http_get, metric, wait_for

from quantwire.v1 import quantizer_pb2, quantizer_pb2_grpc

HEALTH = "/grpc.health.v1.Health/Check"
SERVING = b"\x08\x01"
GUARDED = [
    *(
        f"/quantwire.v1.Quantizer/{m.name}"
        for m in quantizer_pb2.DESCRIPTOR.services_by_name["Quantizer"].methods
    ),
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
CA = trustme.CA()


def serve_as(folder, authority):
    """Writes a server's certificate and key, and gives the flags that name them."""
    leaf = authority.issue_cert("127.0.0.1", "localhost")
    leaf.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    leaf.private_key_pem.write_to_path(folder / "key.pem")
    return [f"--tls-cert={folder}/cert.pem", f"--tls-key={folder}/key.pem"]


def tls_channel(address, leaf=None, authority=CA):
    identity = (leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()) if leaf else ()
    return connect(address, grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity))


def code_of(channel, method, token=None):
    metadata = [("authorization", token)] if token else []
    call = channel.stream_stream(method)(iter([b""]), metadata=metadata, timeout=TIMEOUT)
    with contextlib.suppress(grpc.RpcError):
        list(call)
    return call.code()


@pytest.fixture(scope="module")
def mutual(start_module_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    CA.cert_pem.write_to_path(folder / "ca.pem")
    return start_module_server(*serve_as(folder, CA), f"--tls-client-ca={folder}/ca.pem")


@pytest.mark.parametrize("address", ["address", "unix_address"])
def test_every_listener_takes_a_good_certificate_and_refuses_plain_text(mutual, address):
    address = getattr(mutual, address)
    credentials = CA.issue_cert("client")
    assert_serving(quantizer_pb2_grpc.QuantizerStub(tls_channel(address, credentials)))
    assert code_of(connect(address), HEALTH) == Code.UNAVAILABLE


def test_without_a_certificate_only_health_answers(mutual):
    channel = tls_channel(mutual.address)
    assert {code_of(channel, method) for method in GUARDED} == {Code.UNAUTHENTICATED}
    assert channel.unary_unary(HEALTH)(b"") == SERVING


@pytest.mark.parametrize("fault", ["wrong", "expired"])
def test_a_bad_certificate_fails_the_handshake(mutual, fault):
    if fault == "wrong":
        leaf = trustme.CA().issue_cert("client")
    else:
        leaf = CA.issue_cert("client", not_after=datetime.datetime(2020, 1, 1))
    channel = tls_channel(mutual.address, leaf)
    assert {code_of(channel, method) for method in GUARDED} <= {
        Code.UNAVAILABLE,
        Code.UNAUTHENTICATED,
    }
    assert http_get(mutual, "/readyz")[0] == 200
    assert all(json.loads(line) for line in mutual.log)


def test_a_new_certificate_is_served_without_a_restart(start_server, tmp_path):
    server = start_server(*serve_as(tmp_path, CA))
    old = tls_channel(server.address)
    assert code_of(old, HEALTH) == Code.OK
    successor = trustme.CA()
    assert code_of(tls_channel(server.address, authority=successor), HEALTH) == Code.UNAVAILABLE
    serve_as(tmp_path, successor)
    wait_for(lambda: code_of(tls_channel(server.address, authority=successor), HEALTH), Code.OK)
    assert code_of(old, HEALTH) == Code.OK


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cert.pem", b""),
        ("key.pem", b""),
        ("ca.pem", b""),
        ("cert.pem", CA.issue_cert("127.0.0.1").cert_chain_pems[0].bytes()),
    ],
    ids=["no certificate", "no key", "no authority", "another key's certificate"],
)
def test_a_half_renewed_file_leaves_the_old_ones_in_force(start_server, tmp_path, name, text):
    CA.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = start_server(*serve_as(tmp_path, CA), f"--tls-client-ca={tmp_path}/ca.pem")
    (tmp_path / name).write_bytes(text)
    wait_for(lambda: any("tls_not_reloaded" in line for line in server.log), True)
    time.sleep(1.2)  # gRPC looks at its files once a second.
    assert_serving(
        quantizer_pb2_grpc.QuantizerStub(tls_channel(server.address, CA.issue_cert("c")))
    )


def test_a_key_that_is_not_the_certificates_stops_the_start(start_server, tmp_path):
    flags = serve_as(tmp_path, CA)
    CA.issue_cert("other").private_key_pem.write_to_path(tmp_path / "key.pem")
    with pytest.raises(RuntimeError, match=r"--tls-key .* is not the unencrypted PEM key"):
        start_server(*flags)


def test_without_the_token_only_health_answers_and_no_token_is_logged(start_server, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    server = start_server(f"--token-file={tmp_path}/token", "--log-level=debug")
    channel = connect(server.unix_address)
    for token in [
        None,
        "Bearer s3creT",
        "Bearer s3cre",
        "Bearer s3crets",
        "s3cret",
        "Basic s3cret",
    ]:
        assert {code_of(channel, method, token) for method in GUARDED} == {Code.UNAUTHENTICATED}
    for token in ["Bearer s3cret", "bearer s3cret"]:
        assert {code_of(channel, method, token) for method in GUARDED} == {
            Code.OK,
            Code.INVALID_ARGUMENT,
        }
    assert channel.unary_unary(HEALTH)(b"") == SERVING
    wait_for(
        lambda: metric(server, "quantwire_refusals_total", reason="unauthenticated"),
        6 * len(GUARDED),
    )
    server.stop()
    assert "s3cre" not in "".join(server.log)


def test_a_new_token_replaces_the_old_but_an_empty_file_does_not(start_server, tmp_path):
    file = tmp_path / "token"
    file.write_text("old")
    server = start_server(f"--token-file={file}")
    channel, method = connect(server.address), "/quantwire.v1.Quantizer/GetCapabilities"
    file.write_text("")
    wait_for(lambda: any("token_not_reloaded" in line for line in server.log), True)
    assert code_of(channel, method, "Bearer old") == Code.OK
    file.write_text("new")
    wait_for(lambda: code_of(channel, method, "Bearer new"), Code.OK)
    assert code_of(channel, method, "Bearer old") == Code.UNAUTHENTICATED


def test_listening_beyond_loopback_unprotected_logs_a_warning(server, bin_dir, tmp_path):
    def log_of(*flags):
        # A network namespace of its own keeps the server off this machine's real interfaces.
        command = ["unshare", "--map-root-user", "--net", bin_dir / "quantwire-server"]
        command += ["--listen=0.0.0.0:0", "--http-listen=", "--exit-with-stdin", *flags]
        return subprocess.run(command, input="", capture_output=True, text=True).stderr

    if "unshare:" in (log := log_of()):
        pytest.skip(f"this system allows no network namespace: {log}")
    assert "without TLS" in log and "open to anyone" in log
    (tmp_path / "token").write_text("t")
    log = log_of(*serve_as(tmp_path, CA), f"--token-file={tmp_path}/token")
    assert '"listening"' in log and '"insecure"' not in log
    assert '"insecure"' not in "".join(server.log)
