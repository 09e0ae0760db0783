"""Programs of the last release, and programs written against it, on today's code.

./dev release unpacks that release into $QUANTWIRE_RELEASE_DIR.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def release():
    return Path(os.environ["QUANTWIRE_RELEASE_DIR"])


@pytest.fixture(params=["its own client", "today's client"])
def checkout(request, release):
    """Where a program of the release gets its client library."""
    return release if request.param == "its own client" else ROOT


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_its_python_client_passes_its_own_tests_on_todays_server(release, bin_dir):
    env = os.environ | {
        "PYTHONPATH": str(release / "client/python/src"),
        "QUANTWIRE_BIN_DIR": str(bin_dir),
    }
    where = run(sys.executable, "-c", "import quantwire; print(quantwire.__file__)", env=env)
    assert Path(where).is_relative_to(release)
    # That one gives rows of 192 to whatever types the server lists, and the K-quants need 256.
    wanted = "not test_every_type_gives_the_same_in_pieces"
    tests = [sys.executable, "-m", "pytest", "-q", "tests/python", "-k", wanted]
    subprocess.run(tests, cwd=release, env=env, check=True)


def test_its_go_example_works_on_todays_server(release, checkout, server, tmp_path):
    example = release / "client/go/examples/sidecar/main.go"
    shutil.copy(example, tmp_path)
    run("go", "-C", checkout / "client/go", "build", "-o", tmp_path / "app", tmp_path / "main.go")
    command = [tmp_path / "app", "-server", server.unix_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as app:
        line = app.stdout.readline()
        app.terminate()
    said = json.loads(line)
    assert [said.get(key) for key in ("msg", "count", "in_place")] == ["quantized", 786432, True]
    assert app.returncode == 0


@pytest.fixture(scope="module")
def installed(bin_dir, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", bin_dir.parent, "--prefix", prefix)
    return prefix


def blocks(release, language):
    manual = (release / "docs/cpp.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL))


def build(folder, prefix, project, source):
    (folder / "CMakeLists.txt").write_text(project)
    (folder / "main.cc").write_text(source)
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder / "build")
    return folder / "build/example"


def test_its_manuals_cpp_program_builds_and_prints_the_same(release, installed, server, tmp_path):
    source = blocks(release, "cpp")
    expected = re.findall(r"'\\n';  // (.*)", source)
    assert len(expected) > 3
    example = build(tmp_path, installed, blocks(release, "cmake"), source)
    assert run(example, server.unix_address).splitlines() == expected


def test_its_kernel_program_builds_with_every_header_that_it_installed(
    release, installed, tmp_path
):
    headers = [
        path.relative_to(folder)
        for folder in (release / "kernels/include", release / "client/cpp/include")
        for path in folder.rglob("*.h")
    ]
    assert len(headers) > 5
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += (release / "tests/packages/with_kernels.cc").read_text()
    project = blocks(release, "cmake").replace("COMPONENTS client", "")
    project = project.replace("quantwire::client", "quantwire::client quantwire::kernels")
    example = build(tmp_path, installed, project, source)
    assert run(example).split() == ["-128", "-2", "0", "3", "127"]
