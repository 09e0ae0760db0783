"""Help, suggestions, the progress bar, and the examples."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tensor_files import llama, save, save_model

import quantwire as qw

X = np.random.default_rng(0).standard_normal((6, 64), dtype=np.float32)
COMMANDS = [
    "quantize",
    "dequantize",
    "requantize",
    "cast",
    "calibrate",
    "inspect",
    "compare",
    "health",
]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("quantise x.npy q.npy", 'no command "quantise"; did you mean quantize?'),
        ("quantize x.npy q.npy --to itn8", 'no type "itn8"; did you mean int8?'),
        ("quantize x.npy q.npy --to mxfp44", "did you mean mxfp4?"),
        ("cast x.npy q.npy --to FP17", "did you mean float16?"),
        ("quantize x.npy q.npy --to int8 --profile pytroch", "did you mean pytorch?"),
        ("calibrate x.npy e.json --to int8 --profile fais", "did you mean faiss?"),
        ("compare x.npy --to int8,nff4", "did you mean nf4?"),
        ("quantize x.npy q.npy --to something", '"something". The types are float32, '),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(quantwire, arguments, words):
    np.save("x.npy", X)
    assert words in quantwire(arguments, code=2)


@pytest.mark.parametrize(
    "command", ["quantize x.npy q.npy", "calibrate x.npy e.json", "compare x.npy"]
)
def test_tflite_is_explained(quantwire, command):
    np.save("x.npy", X)
    error = quantwire(f"{command} --to int8 --profile TFLite", code=2)
    assert all(word in error for word in ("litert", "xnnpack"))
    assert "The profiles are" not in error


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("quantize x.npy o.npy --to Q4_0", "quantize x.npy o.npy --to q4_0"),
        ("cast x.npy o.npy --to half", "cast x.npy o.npy --to float16"),
        ("cast x.npy o.safetensors --to BF16", "cast x.npy o.safetensors --to bfloat16"),
        (
            "quantize x.npy o.safetensors --to fp8 --profile ORT --axis 0 --scale-dtype FP16",
            "quantize x.npy o.safetensors --to float8_e4m3fn --profile onnx --axis 0"
            " --scale-dtype float16",
        ),
        (
            "cast bits.npy o.npy --from bf16 --to fp32",
            "cast bits.npy o.npy --from bfloat16 --to float32",
        ),
        (
            "calibrate x.npy o.json --to INT8 --profile torch",
            "calibrate x.npy o.json --to int8 --profile pytorch",
        ),
        (
            "quantize x.npy o.npy --encoding e.json",
            "quantize x.npy o.npy --to int8 --profile pytorch --scale-dtype bfloat16",
        ),
        (
            "dequantize codes.npy o.npy",
            "dequantize bare.npy o.npy --from float8_e4m3fn --scale 2",
        ),
        ("compare x.npy --to E5M2,Int8", "compare x.npy --to float8_e5m2,int8"),
    ],
)
def test_a_usual_name_gives_what_the_canonical_one_does(quantwire, typed, canonical):
    np.save("x.npy", X)
    np.save("bits.npy", np.uint16([0x3F80]))
    names = {"dtype": "INT8", "profile": "Torch", "scale_dtype": "bf16"}
    form = {"format": "quantwire-encoding", "version": 1}
    Path("e.json").write_text(json.dumps(form | names))
    for name in "codes.npy", "bare.npy":
        np.save(name, np.uint8([0x38, 0xC0]))
    Path("codes.npy.json").write_text(json.dumps(form | {"dtype": "FP8", "scale": [2]}))

    def outcome(arguments):
        printed = quantwire(arguments)
        written = {path: path.read_bytes() for path in Path().glob("o.*")}
        for path in written:
            path.unlink()
        return printed, written

    assert outcome(typed) == outcome(canonical)


@pytest.mark.parametrize("url", ["s3://bkt/a", "s3:/bkt/a", "file:///a", "simplecache::gs://b/a"])
@pytest.mark.parametrize(
    "arguments",
    [
        "quantize {}.npy q.npy --to int8",
        "quantize x.npy {}.npy --to int8",
        "quantize model {} --scheme w8a8",
        "quantize x.npy q.npy --encoding {}.json",
        "calibrate x.npy {}.npy e.json --to int8",
        "calibrate x.npy {}.json --to int8",
        "calibrate x.npy e.json --to int8 --save-statistics {}.json",
        "inspect {}",
        "inspect x.npy --server 127.0.0.1:1 --token-file {}",
    ],
)
def test_a_url_is_not_taken_as_a_path(quantwire, arguments, url):
    np.save("x.npy", X)
    save_model("model", llama(layers=1))
    assert "is a URL" in quantwire(arguments.format(url), code=2)


def test_a_folder_whose_name_has_a_colon_is_a_path_unless_it_is_spelled_as_a_url(quantwire):
    os.makedirs("s3:/bkt")
    np.save("s3:/bkt/x.npy", X)
    quantwire("quantize s3:/bkt/x.npy ./s3://bkt/q.npy --to int8")
    assert "is a URL" in quantwire("inspect s3://bkt/q.npy", code=2)


def test_a_terminal_gets_a_progress_bar_that_is_erased(quantwire):
    np.save("x.npy", X)
    ours, theirs = pty.openpty()
    command = [quantwire.program, "quantize", "x.npy", "q.npy", "--to=int8"]
    out = subprocess.check_output(command, stderr=theirs, text=True)
    os.close(theirs)
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    assert re.fullmatch(r"\r\[#{24}\] 100%  [\d.]+ [kMG]?B/s  0:00 left *\r +\r", shown)
    assert out.startswith("q.npy: int8 [6, 64], 512 B from 1.66 kB, ")


def test_output_that_cannot_be_printed_is_a_failure(quantwire):
    np.save("x.npy", X)
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [quantwire.program, "inspect", "x.npy"], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (1, b"quantwire: cannot write to standard output\n")


def test_a_closed_pipe_ends_it_quietly_and_leaves_no_temporary_files(quantwire):
    np.save("x.npy", X)
    reader, writer = os.pipe()
    os.close(reader)
    command = [quantwire.program, "inspect", "x.npy"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=quantwire.env)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("command", ["", "quantize", "calibrate"])
def test_the_help_lists_the_types_and_profiles(quantwire, server, command):
    with qw.Client(server.address) as client:
        offered = client.capabilities()
    listed = re.search(r"Types:(.*)Profiles:(.*)Examples:", quantwire(f"{command} --help"), re.S)
    assert listed[1].split() == list(offered.types)
    assert listed[2].split() == list(offered.profiles)


def run_examples(quantwire, server, script):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    np.save("x.npy", X)
    save("w.safetensors", llama(layers=1))
    save_model("model", llama(layers=1))
    env = {**quantwire.env, "PATH": f"{quantwire.program.parent}:{os.environ['PATH']}"}
    script = script.replace("127.0.0.1:50051", server.address)
    subprocess.run(["bash", "-ec", script], env=env, check=True)
    assert np.load("y.npy").shape == X.shape


def examples(text):
    return "".join(re.findall(r"^  quantwire .*\n", text.split("Examples:")[1], re.MULTILINE))


def test_the_examples_in_the_help_run(quantwire, server):
    run_examples(quantwire, server, examples(quantwire("--help")))
    each = [examples(quantwire(command, "--help")) for command in COMMANDS]
    assert all(each)
    run_examples(quantwire, server, "".join(each))


def test_the_examples_in_the_manual_run(quantwire, server):
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "cli.md").read_text() + "```sh\nrm -r model-*\n```"
    manual += (docs / "checkpoints.md").read_text()
    run_examples(quantwire, server, "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)))
