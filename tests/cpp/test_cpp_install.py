"""Installs the build, and runs the main job from projects outside the checkout."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]

KERNELS_JOB = """
#include <iostream>

#include "quantwire/kernels/converter.h"

int main() {
  using namespace quantwire::kernels;
  const Engine engine = Engine::Create({}).value();
  Converter converter = Converter::Create(engine, {
      .input = {.shape = {3}, .source = {.dtype = "float32"}},
      .target = {.dtype = "int8", .parameters = {.scale = {0.5f}}}}).value();
  const float x[] = {1, -2.25, 100};
  int8_t codes[3];
  converter.Step(std::as_bytes(std::span(x)), std::as_writable_bytes(std::span(codes))).value();
  for (const int code : codes) std::cout << code << ' ';
  std::cout << converter.Finish().value().clipped_high;
}
"""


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


def test_the_kernels_work_without_grpc(prefix, tmp_path):
    project = blocks("cmake").replace("client", "kernels")
    without = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("gRPC", "Protobuf")]
    example = build(tmp_path, prefix, project, KERNELS_JOB, "--no-warn-unused-cli", *without)
    assert run(example) == "2 -4 127 1"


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
