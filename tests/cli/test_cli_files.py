""".npy files as people have them, and what becomes of the output."""

import gzip
import io
import os
import pickle
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

QUANTIZE = ("quantize", "x.npy", "q.npy", "--to", "int16", "--scale", "1")
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def npz():
    file = io.BytesIO()
    np.savez(file, X)
    return file.getvalue()


ORDINARY = {
    "version 1": npy(X, (1, 0)),
    "version 2": npy(X, (2, 0)),
    "version 3": npy(X, (3, 0)),
    "float16": npy(X.astype("<f2")),
    "float64": npy(X.astype("<f8")),
    "big-endian float16": npy(X.astype(">f2")),
    "big-endian float32": npy(X.astype(">f4")),
    "Fortran order": npy(np.asfortranarray(X)),
    "Fortran order, big-endian float64": npy(np.asfortranarray(X.astype(">f8"))),
    "scalar": npy(np.float32(7)),
    "empty": npy(np.zeros((0, 3), np.float32)),
    "empty, Fortran order": with_header("{'descr':'<f4','fortran_order':True,'shape':(2,0,3)}\n"),
    "another writer": with_header(
        '{"shape": (4L, 6L,), "fortran_order": False, "descr": "=f4"}\n', X.tobytes()
    ),
}


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("kind", ORDINARY)
def test_every_form_of_file_reads_as_numpy_reads_it(quantwire, kind):
    Path("x.npy").write_bytes(ORDINARY[kind])
    quantwire(*QUANTIZE)
    quantwire("dequantize", "q.npy", "y.npy")
    x = np.load("x.npy")
    assert_array_equal(np.load("q.npy"), x.astype(np.int16), strict=True)
    assert_array_equal(np.load("y.npy"), x.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1601, 1507), "i1"),
        ((3, 70001), ">i2"),
        ((70001, 3), "i2"),
        ((7, 400, 3, 1, 130), "u1"),
        ((2, 3, 5, 7, 5, 3, 2, 11), ">i4"),
    ],
)
def test_fortran_order_holds_beyond_one_box(quantwire, shape, dtype):
    codes = np.random.default_rng(0).integers(0, 127, shape).astype(dtype)
    np.save("q.npy", np.asfortranarray(codes))
    quantwire("dequantize q.npy y.npy --scale 1")
    assert_array_equal(np.load("y.npy"), codes.astype(np.float32), strict=True)
    assert set(quantwire.files()) == {"q.npy", "y.npy"}


def test_big_endian_holds_where_requests_cut_an_element(quantwire, start_server):
    server = start_server("--max-message-size=65542")
    x = np.arange(20_000).astype(">f8")
    np.save("x.npy", x)
    quantwire(*QUANTIZE, "--server", server.address)
    assert_array_equal(np.load("q.npy"), x)


FIELDS = "{'descr': '<f4', 'fortran_order': False, 'shape': %s}"
REFUSED = {
    "is empty": b"",
    "ends inside its header": npy(X)[:7],
    "ends at byte 40": npy(X)[:40],
    "is truncated: it has 95 bytes of data, and shape [2, 3, 4] takes 96": npy(X)[:-1],
    "more than one array": npy(X) + npy(X),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    ".npz": npz(),
    "is a pickle": pickle.dumps(X),
    "gzip": gzip.compress(npy(X)),
    "x.npy is not a .npy": b"1.0,2.0\n",
    "pickled Python objects": npy(np.array([{}, 1])),
    "named fields": npy(np.zeros(2, [("a", "f4")])),
    "if these are values, save them as floats": npy(np.arange(3, dtype="<i8")),
    "'<c8', but must hold": npy(X.astype("<c8")),
    "there is no x.npy.json": npy(X.astype(np.int8)),
    "version 4": b"\x93NUMPY\x04\x00" + npy(X)[8:],
    "the limit is 1048576": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "too large for any file": with_header(FIELDS % "(4294967296, 4294967296)"),
    "damaged header": with_header(FIELDS % "(-1,)"),
    "shape": npy(np.zeros((1,) * 9, np.float32)),
    "'\\x1b[2J'": with_header(FIELDS.replace("<f4", "\x1b[2J") % "()"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_cause(quantwire, words):
    Path("x.npy").write_bytes(REFUSED[words])
    assert words in quantwire(*QUANTIZE, code=2)


def test_a_folder_or_a_pipe_is_neither_read_nor_replaced(quantwire):
    np.save("x.npy", X)
    os.mkdir("folder")
    os.mkfifo("pipe")
    for name in "folder", "pipe":
        assert name in quantwire("quantize", name, "q.npy", "--to", "int8", code=2)
        error = quantwire("quantize", "x.npy", name, "--to", "int8", "--force", code=2)
        assert "not a regular file" in error


def test_names_may_hold_anything_and_are_printed_as_text(quantwire):
    np.save("données brutes.npy", X)
    os.symlink("données brutes.npy", "a link")
    out = quantwire("quantize", "a link", "量子 \x1b[2J\x9b.npy", "--to", "int8")
    assert out.startswith("量子 \\x1b[2J\\xc2\\x9b.npy: int8 [2, 3, 4]")
    assert np.load("量子 \x1b[2J\x9b.npy").shape == X.shape


@pytest.mark.parametrize("name", ["q.npy", "q.npy.json"])
def test_nothing_is_replaced_without_force(quantwire, name):
    np.save("x.npy", X)
    Path(name).write_text("mine")
    assert f"{name} exists; --force" in quantwire(*QUANTIZE, code=3)
    quantwire(*QUANTIZE, "--force", "--axis", "9", code=2)
    assert Path(name).read_text() == "mine"
    quantwire(*QUANTIZE, "--force")
    quantwire("dequantize", "q.npy", "y.npy")
    assert_array_equal(np.load("y.npy"), X)


def test_the_input_is_not_replaced_even_with_force(quantwire):
    np.save("x.npy", X)
    os.symlink(".", "here")
    error = quantwire("quantize x.npy here/x.npy --to int8 --force", code=2)
    assert "is an input too" in error


def test_a_write_that_fails_leaves_nothing(quantwire, server):
    np.save("x.npy", np.zeros(1_000_000, np.float32))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    error = quantwire(*QUANTIZE, "--server", server.address, code=1, preexec_fn=limit)
    assert "cannot write q.npy: File too large" in error


def start_long_job(quantwire, *flags):
    """Returns once some of the output has been written."""
    np.lib.format.open_memmap("x.npy", "w+", np.float32, (1 << 28,))
    return quantwire.start_and_await(*QUANTIZE, *flags, writing=".quantwire-*", size=1000)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(quantwire, number):
    process = start_long_job(quantwire)
    process.send_signal(number)
    assert "interrupted" in process.communicate()[1]
    assert process.returncode == -number
    assert set(quantwire.files()) == {"x.npy"}


def test_a_lost_server_leaves_nothing(quantwire, start_server):
    server = start_server()
    process = start_long_job(quantwire, "--server", server.unix_address, "--retries", "1")
    server.process.kill()
    assert server.unix_address in process.communicate()[1]
    assert process.returncode == 4
    assert set(quantwire.files()) == {"x.npy"}
