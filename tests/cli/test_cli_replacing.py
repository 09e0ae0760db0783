"""What --force does to an earlier output, and inputs that change under the command."""

import itertools
import os
import shutil
import socket
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensor_files import llama, save, save_model

X = np.random.default_rng(0).standard_normal((6, 64), dtype=np.float32)
# An earlier command, one that replaces its output, and the file by which a reader finds that.
KINDS = {
    "npy": ("quantize x.npy out/q.npy --to int8", "quantize x.npy out/q.npy --to uint8", "q.npy"),
    "cast": ("quantize x.npy out/q.npy --to int8", "cast x.npy out/q.npy --to float16", "q.npy"),
    "safetensors": (
        "quantize x.npy out/q.safetensors --to int8",
        "quantize x.npy out/q.safetensors --to uint8",
        "q.safetensors",
    ),
    "calibration": (
        "calibrate x.npy out/e.json --to int8 --save-statistics out/s.json",
        "calibrate x.npy out/e.json --to int8 --save-statistics out/s.json --axis 1",
        "e.json",
    ),
    "model": (
        "quantize single out --scheme w4a16",
        "quantize sharded out --scheme w8a8",
        "config.json",
    ),
}


@pytest.fixture(autouse=True)
def _inputs(quantwire):
    np.save("x.npy", X)
    save_model("single", llama(layers=1))
    save_model("sharded", llama(layers=1), shards=2)
    os.mkdir("out")


def contents(pattern):
    return {path.name: path.read_bytes() for path in Path("out").glob(pattern)}


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_at_any_step_loses_nothing_and_mixes_nothing(quantwire, server, kind, fault):
    earlier, later, first = KINDS[kind]
    quantwire(earlier)
    old = contents("*")
    shutil.copytree("out", "old")
    quantwire(f"{later} --force")
    new = contents("*")
    for step in itertools.count(1):
        shutil.rmtree("out")
        shutil.copytree("old", "out")
        options = f"-e trace=/^rename -e inject=/^rename:{fault}:when={step}"
        code, _ = quantwire.traced(options, f"{later} --force --server {server.address}")
        if code == 0:
            break
        if fault == "error=EIO":
            assert (code, contents("*")) == (1, old)
        visible = contents("[!.]*")
        assert first not in visible or visible == old
        assert (visible | contents(".quantwire-*-old/*")).items() >= old.items()
    assert step > 1
    assert contents("*") == new


@pytest.mark.parametrize("kind", KINDS)
def test_only_replacing_waits_for_the_disk_and_before_any_old_file_moves(quantwire, kind):
    earlier, later, _ = KINDS[kind]
    options = "-e trace=/^rename,fsync"
    assert "fsync" not in quantwire.traced(options, earlier)[1]
    code, calls = quantwire.traced(options, f"{later} --force")
    before_any_move = list(itertools.takewhile(lambda call: call == "fsync", calls))
    assert (code, len(before_any_move), calls[-1]) == (0, len(contents("*")), "fsync")


@pytest.mark.parametrize("mode", [0o600, 0o640], ids=oct)
@pytest.mark.parametrize("kind", KINDS)
def test_permissions_are_kept(quantwire, kind, mode):
    earlier, later, _ = KINDS[kind]
    quantwire(earlier)
    for path in Path("out").iterdir():
        path.chmod(mode)
    quantwire(f"{later} --force", umask=0o022)
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("out").iterdir()} == {mode}


def test_an_encoding_does_not_outlive_its_codes_unnoticed(quantwire):
    quantwire("quantize x.npy out/q.npy --to int8")
    cast = "cast x.npy out/q.npy --to float16"
    os.remove("out/q.npy")
    (warning,) = quantwire.warnings(cast)
    assert "out/q.npy.json does not describe out/q.npy" in warning
    assert quantwire.warnings(f"{cast} --force") == []
    assert set(contents("*")) == {"q.npy"}
    Path("out/q.npy.json").write_text('{"note": "mine"}')
    assert quantwire.warnings(f"{cast} --force") == []
    assert set(contents("*")) == {"q.npy", "q.npy.json"}


@pytest.fixture
def run_around(quantwire, server):
    """Runs a command, and acts once it has opened its input but before a server has answered."""

    def run(arguments, act):
        with socket.socket(socket.AF_UNIX) as door:
            door.bind("door")
            door.listen()
            door.settimeout(60)
            process = quantwire.start(f"{arguments} --server unix:door --lane stream --retries 9")
            with door.accept()[0]:
                act()
                os.symlink(server.unix_address.removeprefix("unix:"), "link")
                os.replace("link", "door")
        return process.communicate()[1], process.returncode

    return run


def overwrite(path, keep_times=False):
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    if keep_times:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("keep_times", [False, True])
@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ("quantize x.npy out/q.npy --to int8", "x.npy"),
        ("cast w.safetensors out/h.safetensors --to float16 --skip b", "w.safetensors"),
        ("quantize sharded out --scheme w8a8", "sharded/model-00002-of-00002.safetensors"),
        ("compare x.npy", "x.npy"),
        ("inspect x.npy", "x.npy"),
    ],
)
def test_an_input_that_is_rewritten_fails_the_command(run_around, arguments, path, keep_times):
    save("w.safetensors", {"a": X, "b": X})
    error, code = run_around(arguments, lambda: overwrite(path, keep_times))
    assert f"{path} changed while it was being read" in error
    assert (code, contents("*")) == (1, {})


def test_so_does_one_that_changes_through_a_map_that_was_written_to_before(run_around):
    if subprocess.check_output(["stat", "-f", "-c", "%T", "."]) == b"tmpfs\n":
        pytest.skip("tmpfs never cleans a page, so such a store leaves no trace")
    mapped = np.load("x.npy", mmap_mode="r+")
    mapped.fill(1)
    error, code = run_around("quantize x.npy out/q.npy --to int8", lambda: mapped.fill(2))
    assert (code, "x.npy changed while it was being read" in error) == (1, True)


@pytest.mark.parametrize(
    "act",
    [
        lambda: os.chmod("x.npy", 0o400),
        lambda: os.rename("x.npy", "moved.npy"),
        lambda: os.replace("single/config.json", "x.npy"),
    ],
    ids=["chmod", "moved", "replaced"],
)
def test_an_input_whose_bytes_stay_is_read_to_its_end(run_around, act):
    assert run_around("cast x.npy y.npy --to float16", act) == ("", 0)
    assert_array_equal(np.load("y.npy"), np.float16(X))
