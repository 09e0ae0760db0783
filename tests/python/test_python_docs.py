"""Runs the examples of the Python pages as they are written, but for the server's address."""

import base64
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow
import pyarrow.parquet as pq
import pytest
from oracle import assert_same, codes

import quantwire as qw
import quantwire.arrow

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "client" / "python" / "examples"

pytestmark = pytest.mark.usefixtures("server_on_path")


@pytest.fixture
def blocks(server, tmp_path, monkeypatch):
    """`blocks(page, language)` gives a page's code, as pairs of heading and text."""
    monkeypatch.chdir(tmp_path)

    def read(page, language):
        text = (ROOT / "docs" / page).read_text().replace("127.0.0.1:50051", server.address)
        return [
            (section.partition("\n")[0], code)
            for section in text.split("\n## ")
            for code in re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)
        ]

    return read


def test_the_client_on_bare_stubs_is_short_and_exact(blocks):
    [(_, code)], names = blocks("api.md", "python"), {}
    exec(code, names)
    assert len(code.splitlines()) <= 32
    assert_same(names["scales"], np.abs(names["x"]).max(axis=1) / np.float32(127))
    assert_same(names["codes"], codes(names["x"], names["scales"][:, None]))


def test_the_grpcurl_call_gives_what_the_page_says(blocks):
    [(_, command)] = blocks("api.md", "sh")
    reply = json.loads(subprocess.check_output(["sh", "-c", command]))
    assert (reply["data"], list(base64.b64decode(reply["data"]))) == ("AQJ/", [1, 2, 127])
    assert reply["report"] == {"count": "3", "clippedHigh": "1"}


def test_the_files_of_the_page_load(blocks, server):
    client = qw.Client(server.address)
    (_, encoding), (_, statistics) = blocks("api.md", "json")
    Path("e.json").write_text(encoding)
    assert client.quantize([[1, 1]], qw.Encoding.load("e.json")).data.tolist() == [[178, 5]]
    client.observe([[1, np.nan], [1, np.nan], [-2, np.inf]], axis=1).save("s.json")
    assert Path("s.json").read_text() == statistics


def test_the_python_page_runs(blocks, capsys):
    names = {}
    for heading, code in blocks("python.md", "python"):
        if heading not in ("Embedded", "asyncio"):  # Those run with their own tests.
            exec(code, names)
    assert_same(names["codes"], codes(names["x"], 0.02))
    assert re.search(r"target\.scale.* 3 .* 384", capsys.readouterr().out)


def test_the_pipelines_page_runs(blocks, capsys):
    names = {}
    for heading, code in blocks("pipelines.md", "python"):
        if heading != "Spark":  # The spark lane runs that one.
            exec(code, names)
    assert re.fullmatch(r"clipped: \d\.\d\d%\ndistance: 0\.29\n", capsys.readouterr().out)
    x = names["batches"][0]
    assert_same(np.stack(names["codes"]["embedding"].to_numpy()), codes(x, names["encoding"].scale))
    values = np.stack(pq.read_table("values")["embedding"].to_numpy())
    assert_same(values, names["c"].dequantize(names["c"].quantize(x, names["encoding"])))
    names["c"].close()


def test_the_guide_ranks_encodings_on_the_sample(client):
    compare = runpy.run_path(EXAMPLES / "recall.py")["compare"]
    rows = {row.name: row for row in compare(client, np.load(EXAMPLES / "embeddings.npy"))}
    assert [round(rows[name].size) for name in ("int8, one scale", "bit")] == [384, 48]
    assert 0.5 < rows["bit"].decoded < rows["int4, one scale"].decoded < rows["float16"].decoded
    assert rows["int8, one scale"].decoded >= 0.98


def test_the_guide_shortens_the_sample_as_its_page_does(client, blocks):
    x = np.load(EXAMPLES / "embeddings.npy")
    rows = runpy.run_path(EXAMPLES / "recall.py")["shorten"](client, x)
    assert rows[64][1] < rows[256][1] < 0.98 <= rows[384][1]

    [(_, code)] = blocks("embeddings.md", "python")
    names = {"c": client, "quantwire": qw, "table": pyarrow.table({"embedding": list(x)})}
    exec(code, names)
    values = quantwire.arrow.dequantize(client, names["codes"], "embedding")["embedding"]
    expected = x[:, :128] / np.linalg.norm(x[:, :128], axis=1, keepdims=True)
    assert np.abs(np.stack(values.to_numpy()) - expected).mean() < 0.002


def check_pixels(frame, mean, std, q, planes, **_):
    values = (frame.astype("f4") - np.float32(mean)) / np.float32(std)
    assert_same(q.data, codes(values, 0.0187, -14))
    assert_same(planes.data, q.data.transpose(2, 0, 1))


def check_tokens(activations, q, **_):
    assert_same(q.scale, np.abs(activations).max(axis=2, keepdims=True) / np.float32(127))
    assert_same(q.data, codes(activations, q.scale))


def check_tiles(weights, q, **_):
    for i, j in np.ndindex(4, 3):
        tile = np.s_[128 * i : 128 * (i + 1), 128 * j : 128 * (j + 1)]
        assert q.scale[i, j] == np.abs(weights[tile]).max() / np.float32(448)
        assert_same(q.data[tile], (weights[tile] / q.scale[i, j]).astype(ml_dtypes.float8_e4m3fn))


def check_blocks(blocks, q, **_):
    parsed = np.frombuffer(blocks, [("d", "<f2"), ("codes", "i1", 32)])
    values = (parsed["d"].astype("f4")[:, None] * parsed["codes"]).reshape(64, 2, 128)
    scale = (np.abs(values).max(axis=2) / np.float32(7)).astype("f2").astype("f4")
    assert_same(q.scale, scale)
    assert_same(q.unpack(), codes(values, scale[..., None], 0, "int4").reshape(64, 256))


def check_accumulators(sums, scale, bias, y, **_):
    assert_same(y, sums.astype("f4") * scale.astype("f4") + bias.astype("f4"))


def test_each_recipe_gives_what_numpy_does(blocks):
    (_, setup), *recipes = blocks("recipes.md", "python")
    # The peers lane runs those that need a model's runtime.
    recipes = [recipe for recipe in recipes if not recipe[0].endswith(" model")]
    checks = (check_pixels, check_tokens, check_tiles, check_blocks, check_accumulators)
    for (_, code), check in zip(recipes, checks, strict=True):
        names = {}
        exec(setup + code, names)
        names["c"].close()
        check(**names)


def demo(*arguments):
    return subprocess.run(
        [sys.executable, EXAMPLES / "demo.py", *arguments], capture_output=True, text=True
    )


def test_the_demo_shows_the_sample():
    result = demo()
    assert result.returncode == 0, result.stderr
    assert re.search(r"(scalar|avx2|avx512|neon), \d+ threads", result.stdout)
    assert re.search(r"int8, one scale +36,872 +4\.0x .* dB +0 +0\n", result.stdout)
    assert result.stdout.count("GB/s") == 3


@pytest.mark.parametrize("content", [None, b"", b"1,2,3\n", b"\x93NUMPY\x01"])
def test_the_demo_names_a_file_that_it_cannot_read(tmp_path, content):
    if content is not None:
        (tmp_path / "my data.npy").write_bytes(content)
    result = demo(tmp_path / "my data.npy")
    assert result.returncode == 1
    assert re.fullmatch(r".*my data\.npy is not a readable \.npy file.*\n", result.stderr)
