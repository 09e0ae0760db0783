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
NOTHING = {"PATH": ""}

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


def assert_all_is_there():
    """The engine, a private server and the command work, with nothing on the PATH."""
    example = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    assert "384000 bytes" in run("venv/bin/python", "-c", example, env=NOTHING)
    for arguments in [], ["embedded"]:
        assert os.getcwd() in run("venv/bin/python", "main_job.py", *arguments, env=NOTHING)

    np.save("x.npy", np.float32([-100, -0.75, 0.25, 1.5, 100]))
    run("venv/bin/quantwire", "quantize", "x.npy", "q.npy", "--to=int8", "--scale=0.5", env=NOTHING)
    assert np.load("q.npy").tolist() == CODES
    assert "--listen" in run("venv/bin/quantwire-server", "--help", env=NOTHING)


def test_the_wheel_has_everything_and_needs_only_glibc():
    [wheel] = (ROOT / "build" / "wheel").glob("*.whl")
    assert "manylinux_2_28" in wheel.name
    install_with_pip(wheel)
    assert_all_is_there()

    [package] = Path("venv").glob("lib/*/site-packages/quantwire")
    programs = [*package.glob("bin/*"), *package.glob("_engine.*.so")]
    assert len(programs) == 3
    found = [line.split() for line in run("ldd", *programs).splitlines() if "=>" in line]
    from_system = {words[0].split(".")[0] for words in found if "venv" not in " ".join(words)}
    assert from_system <= {"libc", "libdl", "libgcc_s", "libm", "libpthread", "librt"}
    notices = {path.parent.name for path in package.glob("licenses/*/*")}
    assert notices >= {"quantwire", "nanobind", "libgrpc", "tbb"}

    # The loader keeps one symbol of type "u" for each name, even among libraries loaded apart.
    [library] = package.glob("../quantwire.libs/libstdc++*")
    assert " u _Z" not in run("nm", "--dynamic", library)
    # As torch does, the host loads the system's C++ library for all to see. The wheel has another.
    host = "import ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL); import main_job"
    assert os.getcwd() in run("venv/bin/python", "-c", host, "embedded", env=NOTHING)


def test_a_git_url_gives_everything():
    install_with_pip(f"git+{ROOT.as_uri()}")
    assert_all_is_there()


def test_a_missing_library_stops_the_install_with_the_line_that_adds_it(monkeypatch, capfd):
    monkeypatch.setenv("CMAKE_ARGS", "-DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON")
    with pytest.raises(subprocess.CalledProcessError):
        install_with_pip(ROOT)
    printed = capfd.readouterr().err
    assert re.search(r"TBB is missing.* sudo apt-get install [^\n]*libtbb-dev", printed, re.S)
    assert "Building CXX" not in printed


def test_the_client_alone_uses_a_server_on_the_path_or_says_what_to_install(bin_dir):
    install_with_pip(f"git+{ROOT.as_uri()}#subdirectory=client/python")
    job = ["venv/bin/python", "main_job.py"]
    assert os.getcwd() in run(*job, env={"PATH": str(bin_dir)})

    for arguments in [], ["embedded"]:
        without = subprocess.run(job + arguments, env=NOTHING, capture_output=True, text=True)
        assert without.returncode == 1
        assert "`pip install .`" in without.stderr


def test_a_go_module_imports_the_client_without_cgo(server, monkeypatch):
    monkeypatch.setenv("CGO_ENABLED", "0")
    shutil.copy(HERE / "go" / "main.go", ".")
    run("go", "mod", "init", "consumer")
    [commands] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/go.md").read_text(), re.DOTALL)
    run("sh", "-ec", commands.replace("CHECKOUT", shlex.quote(str(ROOT))))
    assert [int(line) for line in run("go", "run", ".", server.address).split()] == CODES
    for system in "darwin", "windows":
        run("go", "vet", ".", env=os.environ | {"GOOS": system})
