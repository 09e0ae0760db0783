"""Proxies, TLS and tokens, in every remote client."""

import pytest
from cases import each, label, refused, works
from grpc import StatusCode as Code


def proxied(proxy):
    names = ("http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return dict.fromkeys(names, f"http://{proxy.tcp}")


def test_loopback_and_unix_addresses_never_use_a_proxy(world):
    usual, other = world.replica(host="127.0.0.1"), world.replica()
    proxy, port = world.relay(usual.tcp, proxy=True), usual.tcp.rpartition(":")[2]
    works(world.connect(usual.tcp, env=proxied(proxy)))
    hosts = ("localhost", "LOCALHOST", "dns:///localhost", "0.0.0.0")
    for address in (
        usual.unix,
        other.tcp,
        f"{usual.tcp},{other.tcp}",
        *(f"{h}:{port}" for h in hosts),
    ):
        works(world.connect(address))
    assert proxy.seen == []


def test_another_address_follows_the_proxy_where_the_client_always_has(world):
    if world.client == "cpp":
        pytest.skip("it never uses a proxy, so it would look for the name on the network")
    proxy = world.relay(world.replica().tcp, proxy=True)
    works(world.connect("quantwire.invalid:50051", env=proxied(proxy)))
    assert set(proxy.seen) == {"quantwire.invalid:50051"}


CREDENTIALS = {
    "tls_ca": "ca.pem",
    "tls_cert": "client.pem",
    "tls_key": "client.key",
    "token_file": "token",
}


def credentials(secrets, **changes):
    return {option: secrets / name for option, name in (CREDENTIALS | changes).items() if name}


def test_the_right_certificates_and_token_get_through(world, guarded, secrets):
    right = credentials(secrets)
    works(world.connect(guarded.address, **right))
    works(world.connect(guarded.address, guarded.address, **right))
    works(world.connect(guarded.address, tls_server_name="quantwire.test", **right))
    # A Unix socket expects the name "localhost".
    works(world.connect(guarded.unix_address, lane="shared", **right))
    edited = {option: f"windows-{name}" for option, name in CREDENTIALS.items()}
    works(world.connect(guarded.address, **credentials(secrets, **edited)))


@each(
    ("changes", "options", "code"),
    [
        ({"token_file": None}, {}, Code.UNAUTHENTICATED),
        ({"token_file": "guess"}, {}, Code.UNAUTHENTICATED),
        ({"tls_cert": None, "tls_key": None}, {}, Code.UNAUTHENTICATED),
        (
            {"tls_cert": "stranger.pem", "tls_key": "stranger.key"},
            {},
            (Code.UNAUTHENTICATED, Code.UNAVAILABLE),
        ),
        (dict.fromkeys(CREDENTIALS), {}, Code.UNAVAILABLE),
        ({"tls_ca": "other-ca.pem"}, {}, Code.UNAVAILABLE),
        ({"tls_ca": None}, {"tls": True}, Code.UNAVAILABLE),
        ({}, {"tls_server_name": "other.test"}, Code.UNAVAILABLE),
    ],
    ids=label,
)
def test_wrong_credentials_get_nothing(world, guarded, secrets, changes, options, code):
    with refused(code=code):
        works(
            world.connect(guarded.address, retries=0, **credentials(secrets, **changes), **options)
        )


@each(
    ("changes", "word"),
    [
        ({"tls_ca": "token"}, "PEM"),
        ({"tls_key": None}, "tls_key"),
        ({"tls_key": "stranger.key"}, "tls_key"),
        ({"token_file": "lines"}, "token_file"),
        ({"token_file": "blank"}, "token_file"),
    ],
    ids=label,
)
def test_an_unusable_secret_is_named(world, guarded, secrets, changes, word):
    with refused(word):
        works(world.connect(guarded.address, retries=0, **credentials(secrets, **changes)))


def test_a_new_token_is_used_by_the_next_call(world, guarded, secrets, tmp_path):
    (token := tmp_path / "token").write_text("stale")
    c = world.connect(guarded.address, **credentials(secrets) | {"token_file": token})
    with refused(code=Code.UNAUTHENTICATED):
        works(c)
    token.write_text((secrets / "token").read_text())
    works(c)
