"""Raw bytes, in files and in pipes."""

import json
import os
import pty
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensor_files import save

X = np.random.default_rng(0).standard_normal((6, 64), dtype=np.float32)
# It starts as a pickle does.
CODES = np.int8([[-128, -1, 0], [3, 64, 127]])
VALUES = (CODES - np.float32(3)) * np.float32(0.5)
GIVEN = "--from int8 --scale 0.5 --zero-point 3"


@pytest.fixture(autouse=True)
def _inputs(quantwire):
    np.save("x.npy", X)
    CODES.tofile("codes.bin")


def piped(quantwire, arguments, data=b"", code=0):
    """What the command writes to standard output, and to standard error."""
    done = subprocess.run(
        [quantwire.program, *arguments.split()],
        input=data,
        capture_output=True,
        env=quantwire.env,
    )
    assert done.returncode == code, done.stderr
    return done.stdout, done.stderr.decode()


@pytest.mark.parametrize("shape", ["2,3", "-1,3", "2,-1"])
def test_a_dump_is_read_by_its_type_and_shape(quantwire, shape):
    os.rename("codes.bin", "dump")
    quantwire(f"dequantize dump y.npy {GIVEN} --shape {shape}")
    assert_array_equal(np.load("y.npy"), VALUES, strict=True)
    piped(quantwire, f"dequantize - z.npy {GIVEN} --shape {shape}", CODES.tobytes())
    assert_array_equal(np.load("z.npy"), VALUES, strict=True)


@pytest.mark.parametrize(
    "to", ["int8 --axis 0", "uint4", "q4_0", "bit", "nf4", "fp8", "bf16", "f32"]
)
def test_a_raw_output_has_the_bytes_of_a_npy_and_is_read_back_by_its_json(quantwire, to):
    back = "cast" if to in ("bf16", "f32") else "dequantize"
    for name in "q.npy", "q.bin", "q.RAW":
        quantwire(f"quantize x.npy {name} --to {to}")
        quantwire(f"{back} {name} {name}.npy --to float32")
        assert Path(f"{name}.npy").read_bytes() == Path("q.npy.npy").read_bytes()
    data = Path("q.bin").read_bytes()
    assert data == np.load("q.npy").tobytes()
    assert json.loads(Path("q.bin.json").read_text())["shape"] == [6, 64]
    if back == "dequantize":
        out, _ = piped(quantwire, "dequantize - - --encoding q.bin.json", data)
        assert out == np.load("q.npy.npy").tobytes()


def test_an_encoding_serves_for_a_dump_of_another_length(quantwire):
    quantwire("quantize x.npy q.bin --to int8 --scale 0.5 --zero-point 3")
    quantwire("dequantize codes.bin y.npy --encoding q.bin.json --shape -1,3")
    assert_array_equal(np.load("y.npy"), VALUES)


def test_a_json_for_another_type_lends_no_scale(quantwire):
    quantwire("quantize x.npy q.bin --to int8")
    assert "uint8 with no encoding" in quantwire("dequantize q.bin y.npy --from uint8", code=2)


def test_packed_rows_are_counted_with_their_padding(quantwire):
    quantwire("dequantize codes.bin y.npy --from bit --shape -1,13")
    assert np.load("y.npy").shape == (3, 13)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--from int8 --shape 1,1000", "has 6 bytes, but shape [1, 1000] of int8 takes 1000"),
        ("--from int16 --shape 2", "has 6 bytes, but shape [2] of int16 takes 4"),
        ("--from int8 --shape -1,4", "6 bytes, but shape [1, 4] of int8 takes 4, and shape [2, 4]"),
        ("--from int8 --shape -1,-1", "one axis may be -1"),
        ("--from int8 --shape -2,3", "one axis may be -1"),
        ("--from int8 --shape -1,0", "could be any length"),
        ("--from int8 --shape 4294967296,4294967296", "too large"),
        ("--from itn8 --shape 6", "did you mean int8?"),
        ("--shape 2,3", "--from int8 --shape"),
        ("--from int8", "--from int8 --shape"),
        ("", "--from int8 --shape"),
    ],
)
def test_a_shape_that_does_not_fit_is_refused_from_a_file_and_a_pipe(quantwire, flags, words):
    assert words in quantwire(f"dequantize codes.bin y.npy --scale 1 {flags}", code=2)
    out, error = piped(quantwire, f"dequantize - - --scale 1 {flags}", CODES.tobytes(), code=2)
    assert (out, words in error) == (b"", True), error


def test_no_bytes_are_not_taken_for_an_axis_of_0(quantwire):
    assert "is empty" in piped(quantwire, f"dequantize - y.npy {GIVEN} --shape -1,3", code=2)[1]


def test_a_pipe_that_never_ends_is_refused(quantwire):
    with open("/dev/zero", "rb") as zeros:
        error = quantwire(f"dequantize - y.npy {GIVEN} --shape 6", stdin=zeros, code=2)
    assert "has at least" in error


def test_a_header_is_not_taken_for_data(quantwire):
    save("w.safetensors", {"a": X, "b": X})
    os.link("x.npy", "x.bin")
    for name in "x.npy", "x.bin", "w.safetensors":
        assert "own shapes" in quantwire(f"inspect {name} --from uint8 --shape -1", code=2)
    quantwire("quantize x.bin q.npy --to int8")
    assert "not a model" in quantwire("quantize . - --scheme w8a8", code=2)
    assert "one tensor, not 2" in quantwire("quantize w.safetensors q.bin --to int8", code=2)


def test_nor_is_that_of_a_piped_npy(quantwire):
    arguments = "quantize - q.bin --from float32 --shape -1,32 --to int8"
    assert "holds a .npy" in piped(quantwire, arguments, Path("x.npy").read_bytes(), code=2)[1]


def test_bytes_that_start_like_another_format_are_raw_if_said_to_be(quantwire):
    for start in b"GGUF\3\0\0\0", b"\2\0\0\0\0\0\0\0{}":
        Path("odd.bin").write_bytes(start)
        quantwire("dequantize odd.bin y.npy --from uint8 --shape -1 --scale 1 --force")
        assert np.load("y.npy").tolist() == list(start)


def test_standard_output_has_only_the_bytes(quantwire):
    out, summary = piped(quantwire, "quantize x.npy - --to int8 --scale 0.5")
    assert out == np.rint(X * 2).astype(np.int8).tobytes()
    assert summary.startswith("standard output: int8 [6, 64], 384 B from")
    out, summary = piped(
        quantwire, "cast - - --from fp32 --shape 384 --to fp16 --json", X.tobytes()
    )
    assert out == X.astype(np.float16).tobytes()
    assert [json.loads(summary)[key] for key in ("input_bytes", "output_bytes")] == [1536, 768]
    assert sorted(os.listdir()) == ["codes.bin", "x.npy"]


@pytest.mark.parametrize("to", ["int8", "fp8", "mxfp4", "nf4", "uint8 --profile faiss"])
def test_standard_output_refuses_computed_scales(quantwire, to):
    assert "would be lost" in quantwire(f"quantize x.npy - --to {to}", code=2)


@pytest.mark.parametrize("to", ["q8_0", "bit", "uint8 --profile faiss --min -1 --max 1"])
def test_but_takes_what_needs_none(quantwire, to):
    quantwire(f"quantize x.npy q.npy --to {to}")
    assert piped(quantwire, f"quantize x.npy - --to {to}")[0] == np.load("q.npy").tobytes()


def test_a_terminal_neither_gives_nor_gets_bytes(quantwire):
    ours, theirs = pty.openpty()
    assert "terminal" in quantwire(f"dequantize - y.npy {GIVEN} --shape 6", stdin=theirs, code=2)
    command = [quantwire.program, "quantize", "x.npy", "-", "--to=q8_0"]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE)
    assert (done.returncode, b"terminal" in done.stderr) == (2, True)
    os.close(ours)
    os.close(theirs)


def test_no_other_file_stands_in_for_a_closed_stream(quantwire):
    def run(arguments):
        command = ["sh", "-c", f'exec "$0" {arguments}', quantwire.program]
        return subprocess.run(command, capture_output=True, env=quantwire.env, timeout=30)

    done = run(f"dequantize - y.npy {GIVEN} --shape 6 <&-")
    assert (done.returncode, b"is closed" in done.stderr) == (2, True)
    assert run("cast x.npy - --to float16 2>&-").stdout == X.astype(np.float16).tobytes()


def test_a_pipe_is_kept_on_disk_only_for_a_second_pass(quantwire, server):
    # More than a group that is held in memory.
    x = np.resize(np.arange(-100, 100, dtype=np.float32), (9000, 1000))
    x[-1, -1] = 127
    raw, codes = "--from float32 --shape 9000,1000 --to int8", x.astype(np.int8).tobytes()
    for flags in "", f"--server {server.address}":
        piped(quantwire, f"quantize - q.bin {raw} --force {flags}", x.tobytes())
        assert Path("q.bin").read_bytes() == codes

    # The codes fit in a file of this size, and a copy of the input does not.
    for flags, fits in ("--scale 1", True), ("--axis 0", True), ("", False):
        arguments = f"quantize - q.bin {raw} --force {flags}".split()
        limited = ["prlimit", "--fsize=20000000", quantwire.program, *arguments]
        done = subprocess.run(limited, input=x.tobytes(), capture_output=True)
        assert (done.returncode == 0) == fits, done.stderr


def test_piped_pixels_are_normalized_in_two_passes_too(quantwire):
    pixels = np.resize(np.arange(1, 256, dtype=np.uint8), (6000, 2000, 3))
    raw = "--from uint8 --shape 6000,2000,3"
    piped(quantwire, f"quantize - q.bin {raw} --mean 128 --to int8", pixels.tobytes())
    assert Path("q.bin").read_bytes() == (pixels ^ 128).tobytes()


def test_the_other_commands_read_pipes_too(quantwire):
    raw = "--from float32 --shape 6,64"
    for command in "compare {} --to int8,q4_0", "calibrate {} e.json --to int8 --force":
        out, _ = piped(quantwire, f"{command.format('-')} {raw}", X.tobytes())
        assert out.decode() == quantwire(command.format("x.npy"))
    out, _ = piped(quantwire, "inspect - --from int8 --shape 2,3 --json", CODES.tobytes())
    (found,) = json.loads(out)["tensors"]
    assert (found["dtype"], found["min"], found["max"]) == ("int8", -128, 127)


def test_a_named_pipe_is_read_as_its_bytes_come(quantwire):
    def write():
        with open("fifo", "wb", buffering=0) as fifo:
            for row in CODES:
                fifo.write(row.tobytes())

    os.mkfifo("fifo")
    threading.Thread(target=write, daemon=True).start()
    quantwire(f"dequantize fifo y.npy {GIVEN} --shape 2,3")
    assert_array_equal(np.load("y.npy"), VALUES)


def test_an_interrupt_ends_a_wait_for_either_end_of_a_pipe(quantwire):
    reading = quantwire.start(f"dequantize - y.npy {GIVEN} --shape 4000000", stdin=subprocess.PIPE)
    # More than a pipe holds, so it has begun.
    reading.stdin.write("0" * 2_000_000)
    reading.stdin.flush()
    np.save("x.npy", np.zeros(2_000_000, np.float32))
    writing = quantwire.start("cast x.npy - --to float16")
    writing.stdout.read(1)
    for process in reading, writing:
        with process:
            process.terminate()
            assert process.wait(30) == -signal.SIGTERM
    assert sorted(os.listdir()) == ["codes.bin", "x.npy"]


def test_a_reader_that_leaves_ends_it_quietly(quantwire):
    np.save("x.npy", np.zeros(2_000_000, np.float32))
    with quantwire.start("cast x.npy - --to float16") as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, "")


def test_biases_become_int32(quantwire):
    np.save("bias.npy", np.float32([0.625, -0.875, 4e8, 6e8, -6e8]))
    summary = quantwire("quantize bias.npy b.bin --to int32 --scale 0.25 --zero-point 1")
    assert np.fromfile("b.bin", "<i4").tolist() == [3, -3, 1_600_000_001, 2**31 - 1, -(2**31)]
    assert "1 clipped low, 1 clipped high" in summary
    assert "int32 needs one" in quantwire("quantize bias.npy c.bin --to int32", code=2)
