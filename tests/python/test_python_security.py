import pickle

import grpc
import pytest
import trustme
from oracle import assert_same, codes, gaussian

import quantwire as qw

X = gaussian(100_000)
NAME = "quantwire.test"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    ca, other = trustme.CA(), trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    other.cert_pem.write_to_path(folder / "other-ca.pem")
    for name, issuer in (("server", ca), ("client", ca), ("stranger", other)):
        certificate = issuer.issue_cert(NAME, "localhost")
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "token").write_text("open-sesame\n")
    (folder / "wrong-token").write_text("open-barley\n")
    return folder


@pytest.fixture(scope="module")
def guarded(start_module_server, files):
    return start_module_server(
        f"--tls-cert={files}/server.pem",
        f"--tls-key={files}/server.key",
        f"--tls-client-ca={files}/ca.pem",
        f"--token-file={files}/token",
    )


def options(files, **changes):
    names = {
        "tls_ca": "ca.pem",
        "tls_cert": "client.pem",
        "tls_key": "client.key",
        "token_file": "token",
    } | changes
    paths = {option: files / name for option, name in names.items() if name}
    return paths | {"tls_server_name": NAME, "retries": 0}


def test_a_unix_socket_expects_the_name_localhost(guarded, files):
    with qw.Client(guarded.unix_address, **options(files) | {"tls_server_name": None}) as client:
        assert client.observe(X).max == X.max()


def test_mutual_tls_with_a_token_works_on_each_lane_and_after_pickling(guarded, files, lane):
    address = guarded.address if lane == "stream" else guarded.unix_address
    with qw.Client(address, lane=lane, **options(files)) as client:
        assert_same(client.quantize(X, "int8", scale=0.1).data, codes(X, 0.1))
        pickled = pickle.dumps(client)
    assert b"sesame" not in pickled
    with pickle.loads(pickled) as copy:
        assert copy.observe(X).max == X.max()


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"tls_cert": None, "tls_key": None}, grpc.StatusCode.UNAUTHENTICATED),
        ({"tls_cert": "stranger.pem", "tls_key": "stranger.key"}, grpc.StatusCode.UNAVAILABLE),
        ({"tls_key": "stranger.key"}, grpc.StatusCode.UNAVAILABLE),
        ({"tls_ca": "other-ca.pem"}, grpc.StatusCode.UNAVAILABLE),
        ({"tls_ca": None}, grpc.StatusCode.UNAVAILABLE),
        ({"token_file": None}, grpc.StatusCode.UNAUTHENTICATED),
        ({"token_file": "wrong-token"}, grpc.StatusCode.UNAUTHENTICATED),
    ],
)
def test_wrong_credentials_are_refused(guarded, files, changes, code):
    with qw.Client(guarded.address, **options(files, **changes)) as client:
        with pytest.raises(qw.Error) as caught:
            client.quantize(X, "int8")
        assert caught.value.code == code


def test_a_server_with_another_name_is_not_trusted(start_server, files):
    server = start_server(f"--tls-cert={files}/server.pem", f"--tls-key={files}/server.key")
    with qw.Client(server.address, tls_ca=files / "ca.pem", tls_server_name=NAME) as client:
        assert client.observe(X).count == X.size
    client = qw.Client(server.address, tls_ca=files / "ca.pem", retries=0)
    with client, pytest.raises(qw.Error, match="unavailable"):
        client.observe(X)


def test_a_rotated_token_is_picked_up_even_as_windows_saves_it(start_server, files, tmp_path):
    server = start_server(f"--token-file={files}/token")
    (token := tmp_path / "token").write_text("old")
    with qw.Client(server.unix_address, token_file=token) as client:
        with pytest.raises(qw.Error, match="token"):
            client.observe(X)
        token.write_bytes("open-sesame\r\n".encode("utf-8-sig"))
        assert client.observe(X).count == X.size
