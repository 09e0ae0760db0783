"""Runs etcd, a Kubernetes API server and Prometheus on loopback, for `./dev deploy`."""

import contextlib
import json
import secrets
import socket
import subprocess
import time
from pathlib import Path

import pytest
import trustme

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


class Daemons:
    """Background programs that end together. What they print goes to the test's report."""

    def __init__(self, stack):
        self._stack = stack
        self._processes = []

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    def start(self, *command, **options):
        process = self._stack.enter_context(subprocess.Popen(command, **options))
        self._stack.callback(process.terminate)
        self._processes.append(process)
        return process

    def wait_until(self, holds):
        """Returns the first true result of `holds`, which may raise OSError until then."""
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            assert [p.args for p in self._processes if p.poll() is not None] == []
            with contextlib.suppress(OSError):
                if result := holds():
                    return result
            time.sleep(0.3)
        raise TimeoutError(holds)


@pytest.fixture(scope="module")
def daemons():
    with contextlib.ExitStack() as stack:
        yield Daemons(stack)


class Cluster:
    """An API server whose namespace `restricted` enforces that Pod Security level."""

    def __init__(self, config):
        self._command = ["kubectl", f"--kubeconfig={config}", f"--cache-dir={config.parent}/cache"]

    def kubectl(self, *arguments, given=None):
        command = [*self._command, "--warnings-as-errors", *arguments]
        text = given and json.dumps(given)
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    def output(self, *arguments, given=None):
        result = self.kubectl(*arguments, given=given)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def objects(self, folder):
        """What the API server makes of a folder of deploy/, by kind."""
        answer = json.loads(
            self.output("apply", "--dry-run=server", "-o", "json", "-k", DEPLOY / folder)
        )
        return {item["kind"]: item for item in answer.get("items", [answer])}


@pytest.fixture(scope="module")
def cluster(daemons, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    store, peer = (f"http://127.0.0.1:{daemons.free_port()}" for _ in range(2))
    daemons.start(
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    )

    authority, token, port = trustme.CA(), secrets.token_hex(), daemons.free_port()
    identity = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    identity.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    identity.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{token},tester,tester,system:masters\n")
    daemons.start(
        "kube-apiserver",
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={folder}/cert.pem",
        f"--tls-private-key-file={folder}/key.pem",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        f"--service-account-key-file={folder}/key.pem",
        f"--service-account-signing-key-file={folder}/key.pem",
        "--service-cluster-ip-range=10.96.0.0/24",
    )

    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"}
    context = {"cluster": "test", "user": "test", "namespace": "restricted"}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    cluster = Cluster(folder / "config")
    daemons.wait_until(lambda: cluster.kubectl("get", "--raw", "/readyz").returncode == 0)
    cluster.output("create", "namespace", "restricted")
    # Only pods are refused; for a Deployment there is a warning, which kubectl makes an error.
    levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
    cluster.output("label", "namespace", "restricted", *levels)
    # A controller manager would do this.
    cluster.output("create", "serviceaccount", "default")
    return cluster
