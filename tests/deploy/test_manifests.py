"""The manifests, as a real API server sees them and as the real programs run under them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
import trustme

import quantwire as qw

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests" / "cli"))

import gguf_files  # noqa: E402

pytestmark = pytest.mark.slow

FOLDERS = sorted(path.parent.name for path in ROOT.glob("deploy/*/kustomization.yaml"))
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]


def template_of(cluster, folder):
    return cluster.objects(folder)["Job" if folder == "job" else "Deployment"]["spec"]["template"]


def create_pod(cluster, spec):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
    return cluster.kubectl("create", "--dry-run=server", "-f", "-", given=pod)


def variables(container):
    return {entry["name"]: entry["value"] for entry in container.get("env", [])}


@pytest.mark.parametrize("folder", FOLDERS)
def test_manifests_and_their_pods_are_accepted_at_the_restricted_level(cluster, folder):
    result = create_pod(cluster, template_of(cluster, folder)["spec"])
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"hostIPC": True}, "violates PodSecurity"),
        ({"securityContext": {"runAsUser": 0}}, "violates PodSecurity"),
        ({"hostIpc": False}, "unknown field"),
    ],
)
def test_an_unsound_pod_is_refused(cluster, change, complaint):
    result = create_pod(cluster, template_of(cluster, "sidecar")["spec"] | change)
    assert result.returncode != 0
    assert complaint in result.stderr


def test_the_services_objects_all_point_at_its_pods(cluster):
    specs = {kind: item["spec"] for kind, item in cluster.objects("service").items()}
    template = specs["Deployment"]["template"]
    labels = template["metadata"]["labels"]
    assert specs["Service"]["selector"] == labels
    assert specs["PodDisruptionBudget"]["selector"]["matchLabels"] == labels
    assert specs["NetworkPolicy"]["podSelector"]["matchLabels"] == labels
    name = cluster.objects("service")["Deployment"]["metadata"]["name"]
    assert specs["HorizontalPodAutoscaler"]["scaleTargetRef"]["name"] == name

    [container] = template["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    # A headless Service does not translate ports.
    assert {port["targetPort"]: port["port"] for port in specs["Service"]["ports"]} == ports
    allowed = [port["port"] for rule in specs["NetworkPolicy"]["ingress"] for port in rule["ports"]]
    assert allowed == list(ports.values())
    env = variables(container)
    assert env["QUANTWIRE_LISTEN"] == f"0.0.0.0:{ports['grpc']}"
    assert env["QUANTWIRE_HTTP_LISTEN"] == f"0.0.0.0:{ports['http']}"
    shutdown = int(env["QUANTWIRE_SHUTDOWN_DELAY"]) + int(env["QUANTWIRE_SHUTDOWN_GRACE"])
    assert shutdown < template["spec"]["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_images_and_variables_are_those_of_this_server(cluster, folder, bin_dir, server):
    spec = template_of(cluster, folder)["spec"]
    container = spec.get("initContainers", spec["containers"])[0]
    usage = subprocess.check_output([bin_dir / "quantwire-server", "--help"], text=True)
    flags = re.findall(r"--([a-z-]+)", usage)
    assert set(variables(container)) <= {f"QUANTWIRE_{f.upper().replace('-', '_')}" for f in flags}
    with qw.Client(server.address) as client:
        assert container["image"] == f"quantwire:{client.capabilities().version}"


def test_the_commands_in_the_docs_are_accepted(cluster, tmp_path, monkeypatch):
    identity = trustme.CA().issue_cert("quantwire")
    identity.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
    identity.private_key_pem.write_to_path(tmp_path / "tls.key")
    (tmp_path / "token").write_text("example")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^kubectl (.*)", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        cluster.output(*shlex.split(command), "--dry-run=server")


class Pod:
    """Stands in for a kubelet: runs a container's program with its user, variables and volumes.

    Mount paths move under one folder, and ports move to free ones on loopback.
    """

    def __init__(self, spec, root, daemons):
        self.spec, self.root, self.daemons = spec, root, daemons
        self.ports = {}

    def _localize(self, container, text):
        for mount in container.get("volumeMounts", []):
            text = text.replace(mount["mountPath"], f"{self.root}/{mount['name']}")
        for port in container.get("ports", []):
            local = self.ports.setdefault(port["name"], self.daemons.free_port())
            text = text.replace(f"0.0.0.0:{port['containerPort']}", f"127.0.0.1:{local}")
        return text

    def command(self, container, program):
        context = self.spec["securityContext"] | container["securityContext"]
        settings = [f"{name}={value}" for name, value in variables(container).items()]
        read_only = [
            self._localize(container, mount["mountPath"])
            for mount in container.get("volumeMounts", [])
            if mount.get("readOnly")
        ]
        mounts = "".join(f"mount --bind -o ro {path} {path}; " for path in read_only)
        return [
            *AS_ROOT,
            *("unshare", "--mount", "sh", "-ec", f'{mounts}exec "$@"', "sh"),
            "setpriv",
            f"--reuid={context['runAsUser']}",
            f"--regid={context['runAsGroup']}",
            f"--groups={context.get('fsGroup', context['runAsGroup'])}",
            "--no-new-privs",
            "env",
            *(self._localize(container, setting) for setting in settings),
            # The checkout may be closed to other users.
            shutil.copy(program, self.root),
            *(self._localize(container, argument) for argument in container.get("args", [])),
        ]

    def start_server(self, container, bin_dir):
        process = self.daemons.start(*self.command(container, bin_dir / "quantwire-server"))
        for probe in (container[key]["httpGet"] for key in container if key.endswith("Probe")):
            url = f"http://127.0.0.1:{self.ports[probe['port']]}{probe['path']}"
            self.daemons.wait_until(lambda url=url: urllib.request.urlopen(url).read())
        return process


@pytest.fixture(scope="module")
def pod_root():
    with tempfile.TemporaryDirectory(prefix="qw-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def test_the_sidecars_two_users_share_memory_through_their_group(
    cluster, daemons, pod_root, bin_dir, tmp_path
):
    pod = Pod(template_of(cluster, "sidecar")["spec"], pod_root, daemons)
    [sidecar], [app] = pod.spec["initContainers"], pod.spec["containers"]
    assert sidecar["securityContext"]["runAsUser"] != app["securityContext"]["runAsUser"]
    # As a kubelet leaves an emptyDir under fsGroup.
    group = pod.spec["securityContext"]["fsGroup"]
    volume = pod_root / pod.spec["volumes"][0]["name"]
    subprocess.run([*AS_ROOT, "install", "-d", "-m2777", f"-g{group}", volume], check=True)
    example = tmp_path / "example"
    build = ["go", "-C", ROOT / "client/go", "build", "-o", example, "./examples/sidecar"]
    subprocess.run(build, check=True)

    def first_event():
        with subprocess.Popen(pod.command(app, example), stdout=subprocess.PIPE) as process:
            line = process.stdout.readline()
            process.terminate()
        return json.loads(line)

    pod.start_server(sidecar, bin_dir)
    users = [container["securityContext"]["runAsUser"] for container in (sidecar, app)]
    assert {path.stat().st_uid for path in volume.iterdir()} == {users[0]}
    expected = {"uid": users[1], "count": 1024 * 768, "lane": "shared", "in_place": True}
    assert first_event().items() >= expected.items()
    del pod.spec["securityContext"]["fsGroup"]
    assert "permission denied" in first_event()["msg"]


def test_the_tls_service_serves_only_clients_with_its_token(cluster, daemons, pod_root, bin_dir):
    root = pod_root / "service"
    authority = trustme.CA()
    identity = authority.issue_cert("127.0.0.1")
    for path, content in {
        "ca.pem": authority.cert_pem.bytes(),
        "tls/tls.crt": identity.cert_chain_pems[0].bytes(),
        "tls/tls.key": identity.private_key_pem.bytes(),
        "token/token": b"example",
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    pod = Pod(template_of(cluster, "service-tls")["spec"], root, daemons)
    pod.start_server(pod.spec["containers"][0], bin_dir)

    address, ca = f"127.0.0.1:{pod.ports['grpc']}", root / "ca.pem"
    with qw.Client(address, tls_ca=ca, token_file=root / "token/token") as client:
        assert client.quantize([1.0, -2.0], "int8", scale=0.5).data.tolist() == [2, -4]
    with qw.Client(address, tls_ca=ca) as client, pytest.raises(qw.Error) as refusal:
        client.quantize([1.0], "int8", scale=0.5)
    assert refusal.value.code.name == "UNAUTHENTICATED"


def test_the_job_is_a_client_of_the_service_and_none_of_its_pods(cluster):
    service, template = cluster.objects("service"), template_of(cluster, "job")
    labels = template["metadata"]["labels"].items()
    [callers, *_] = service["NetworkPolicy"]["spec"]["ingress"][0]["from"]
    assert callers["podSelector"]["matchLabels"].items() <= labels
    assert not service["Service"]["spec"]["selector"].items() <= labels
    name, port = service["Service"]["metadata"]["name"], service["Service"]["spec"]["ports"][0]
    assert f"--server={name}:{port['port']}" in template["spec"]["containers"][0]["args"]


def test_the_job_converts_a_model_on_every_replica(cluster, daemons, pod_root, bin_dir, tmp_path):
    replicas = []
    for name in "ab":
        (pod_root / name).mkdir()
        replicas.append(Pod(template_of(cluster, "service")["spec"], pod_root / name, daemons))
        replicas[-1].start_server(replicas[-1].spec["containers"][0], bin_dir)
    job = cluster.objects("job")["Job"]["spec"]
    pod = Pod(job["template"]["spec"], pod_root, daemons)
    [container], volume = pod.spec["containers"], pod_root / "models"
    # Stands in for the cluster's DNS.
    server = "--server=" + ",".join(f"127.0.0.1:{replica.ports['grpc']}" for replica in replicas)
    container["args"] = [server if a.startswith("--server=") else a for a in container["args"]]
    volume.mkdir()
    keys, tensors = gguf_files.model()
    tensors["token_embd.weight"] = gguf_files.noise("large", (16_384, 256)).astype("float16")
    source = volume / "model-f16.gguf"
    gguf_files.save(source, keys, tensors)
    # As a kubelet leaves a volume under fsGroup.
    group = pod.spec["securityContext"]["fsGroup"]
    subprocess.run([*AS_ROOT, "install", "-d", "-m2775", f"-g{group}", volume], check=True)
    program = bin_dir / container["command"][0]

    def exit_code():
        return subprocess.run(pod.command(container, program), check=False).returncode

    assert exit_code() == 0
    alone = tmp_path / "alone.gguf"
    subprocess.run([program, "quantize", source, alone, "--scheme=Q4_K_M"], check=True)
    assert (volume / "model-Q4_K_M.gguf").read_bytes() == alone.read_bytes()
    for replica in replicas:
        with urllib.request.urlopen(f"http://127.0.0.1:{replica.ports['http']}/metrics") as page:
            assert re.search(r'quantwire_tensors_total{.*"q4_k".*} [1-9]', page.read().decode())

    output_exists = exit_code()
    source.write_bytes(b"no model")
    container["args"].append("--force")
    assert [exit_code(), output_exists] == job["podFailurePolicy"]["rules"][0]["onExitCodes"][
        "values"
    ]
