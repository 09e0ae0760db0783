"""Installs each package as a user would, and runs the main job from outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CODES = [-128, -2, 0, 3, 127]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    shutil.copy(HERE / "main_job.py", ".")


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def install_with_pip(requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/python", "-m", "pip", "install", "--quiet", requirement)


def test_the_wheel_alone_gives_a_private_server_and_the_command():
    [wheel] = (ROOT / "build" / "wheel").glob("*.whl")
    install_with_pip(wheel)
    nothing = {"PATH": ""}
    assert os.getcwd() in run("venv/bin/python", "main_job.py", env=nothing)

    np.save("x.npy", np.float32([-100, -0.75, 0.25, 1.5, 100]))
    run("venv/bin/quantwire", "quantize", "x.npy", "q.npy", "--to=int8", "--scale=0.5", env=nothing)
    assert np.load("q.npy").tolist() == CODES
    assert "--listen" in run("venv/bin/quantwire-server", "--help", env=nothing)

    programs = list(Path("venv").glob("lib/*/site-packages/quantwire/bin/*"))
    assert len(programs) == 2
    found = [line.split() for line in run("ldd", *programs).splitlines() if "=>" in line]
    from_system = {words[0].split(".")[0] for words in found if "venv" not in " ".join(words)}
    assert from_system <= {"libc", "libdl", "libm", "libpthread", "librt"}


def test_the_client_from_git_uses_a_server_on_the_path_or_says_how_to_get_one(bin_dir):
    install_with_pip(f"git+{ROOT.as_uri()}#subdirectory=client/python")
    job = ["venv/bin/python", "main_job.py"]
    assert os.getcwd() in run(*job, env={"PATH": str(bin_dir)})

    without = subprocess.run(job, env={"PATH": ""}, capture_output=True, text=True)
    assert without.returncode == 1
    assert "./dev build" in without.stderr


def test_a_go_module_imports_the_client_without_cgo(server, monkeypatch):
    monkeypatch.setenv("CGO_ENABLED", "0")
    shutil.copy(HERE / "go" / "main.go", ".")
    run("go", "mod", "init", "consumer")
    [commands] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/go.md").read_text(), re.DOTALL)
    run("sh", "-ec", commands.replace("CHECKOUT", shlex.quote(str(ROOT))))
    assert [int(line) for line in run("go", "run", ".", server.address).split()] == CODES
    for system in "darwin", "windows":
        run("go", "vet", ".", env=os.environ | {"GOOS": system})
