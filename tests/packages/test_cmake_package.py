"""Installs the build, and runs the main job from projects outside the checkout."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def blocks(language):
    manual = (ROOT / "docs" / "cpp.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL))


@pytest.fixture(scope="module")
def prefix(bin_dir, tmp_path_factory):
    """Moved after the install, so nothing in it may name where it was."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", bin_dir.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build(folder, prefix, project, source, *flags):
    (folder / "CMakeLists.txt").write_text(project)
    (folder / "main.cc").write_text(source)
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", folder / "build")
    return folder / "build" / "example"


def test_the_manuals_program_prints_what_its_comments_say(prefix, server, tmp_path):
    example = build(tmp_path, prefix, blocks("cmake"), blocks("cpp"))
    expected = re.findall(r"'\\n';  // (.*)", blocks("cpp"))
    assert len(expected) > 3
    assert run(example, server.unix_address).splitlines() == expected


@pytest.mark.parametrize(
    ("components", "hidden"), [("COMPONENTS kernels", ["gRPC", "Protobuf"]), ("", [])]
)
def test_the_kernels_work_alone_without_grpc_and_beside_the_client(
    prefix, tmp_path, components, hidden
):
    project = blocks("cmake").replace("COMPONENTS client", components).replace("client", "kernels")
    flags = ["--no-warn-unused-cli", *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{n}=ON" for n in hidden)]
    example = build(tmp_path, prefix, project, (HERE / "with_kernels.cc").read_text(), *flags)
    assert run(example).split() == ["-128", "-2", "0", "3", "127"]


def test_the_programs_work(prefix, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([127, -3]))
    run(prefix / "bin/quantwire", "quantize", tmp_path / "x.npy", tmp_path / "q.npy", "--to=int8")
    assert np.load(tmp_path / "q.npy").tolist() == [127, -3]
    assert "--listen" in run(prefix / "bin/quantwire-server", "--help")


def test_nothing_installed_names_the_checkout_or_includes_grpc(prefix):
    for path in prefix.rglob("*.cmake"):
        assert str(ROOT) not in path.read_text(), path
    for path in prefix.rglob("*.h"):
        assert not re.search(r"#include .*(grpc|protobuf|\.pb\.h)", path.read_text()), path
