"""Where Parquet jobs write, what lies beside that, and how they resume."""

import os
import shutil
import signal
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import assert_same, gaussian, start_python
from pyarrow import fs

import quantwire as qw
from quantwire import arrow

X = gaussian((400, 32)) * np.linspace(1, 5, 400, dtype=np.float32)[:, None]
NAMES = [f"day={day}/part.parquet" for day in range(4)]


@pytest.fixture
def c(tmp_path, monkeypatch):
    """A client, in a working directory that has the folder "in"."""
    monkeypatch.chdir(tmp_path)
    for name, x in zip(NAMES, np.split(X, 4), strict=True):
        put(f"in/{name}", x)
    with qw.Client.embedded() as embedded:
        yield embedded


def put(path, x):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"v": list(x)}), path)


def vectors(path):
    return np.stack(pq.read_table(path)["v"].to_numpy())


def files_in(folder):
    """Each file's identity, which a rename keeps and a second writing does not."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in paths
    }


@pytest.fixture(params=["disk", "store"])
def where(request, tmp_path):
    """Any file system but the plain local one is written to as a store is."""
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    return {"filesystem": store if request.param == "store" else None}


def test_a_killed_job_resumes_with_its_encoding_and_redoes_no_file(c, where):
    code = """
        import signal
        from pyarrow import fs
        from quantwire import arrow
        from quantwire._columns import parquet

        def write(place, *arguments, write=parquet.write, **options):
            write(place, *arguments, **options)
            if "day=2" in place.path:
                os.kill(os.getpid(), signal.SIGKILL)

        parquet.write = write
        store = fs.SubTreeFileSystem(os.getcwd(), fs.LocalFileSystem()) if sys.argv[1] else None
        job = (qw.Client.embedded(), "in", "out", "v", "int8")
        arrow.quantize_parquet(*job, measure_error=True, filesystem=store)
    """
    with start_python(code, "store" if where["filesystem"] else "") as process:
        assert process.wait() == -signal.SIGKILL
    if where["filesystem"]:
        assert len(vectors("out")) == 200
        assert not os.path.exists("out/_SUCCESS")
        with pytest.raises(ValueError, match=r"exists already.*resume=True"):
            arrow.quantize_parquet(c, "in", "out", "v", "int8", **where)
    else:
        assert not os.path.exists("out")
    finished = {v for k, v in files_in(".").items() if k.endswith(".parquet") and k[:3] != "in/"}
    assert len(finished) == 2

    # Calibrating again would now give another scale.
    q = c.quantize(X, "int8")
    put("in/day=4/part.parquet", X[:10] * 100)
    q = c.quantize(np.concatenate([X, X[:10] * 100]), q.encoding, measure_error=True)
    for _ in range(2):
        report = arrow.quantize_parquet(
            c, "in", "out", "v", "int8", measure_error=True, resume=True, **where
        )
        assert (report.count, report.clipped_high) == (q.report.count, q.report.clipped_high)
        assert vars(report.error) == pytest.approx(vars(q.report.error))
        assert finished <= set(files_in("out").values())
        finished = {v for k, v in files_in("out").items() if k != "_SUCCESS"}
    assert_same(vectors("out"), q.data)
    marker = {"_SUCCESS"} if where["filesystem"] else set()
    assert files_in("out").keys() == files_in("in").keys() | marker
    assert sorted(os.listdir()) == ["in", "out"]


def test_a_job_that_may_resume_keeps_its_files_after_a_failure(c, where):
    put("in/day=3/part.parquet", [X[0, 1:]])
    job = (c, "in", "out", "v", qw.Encoding("int8", scale=0.1))
    with pytest.raises(ValueError, match="row 0 has length 31"):
        arrow.quantize_parquet(*job, resume=True, **where)
    left = set(files_in(".").values()) - set(files_in("in").values())
    assert len(left) == 3
    put("in/day=3/part.parquet", X[300:])
    arrow.quantize_parquet(*job, resume=True, **where)
    assert left <= set(files_in("out").values())
    assert_same(vectors("out"), c.quantize(X, job[-1]).data)


def test_a_resumed_job_keeps_a_tensor_scale(c):
    arrow.quantize_parquet(c, "in", "out", "v", "nvfp4")
    put("in/day=4/part.parquet", X[:10] * 100)
    arrow.quantize_parquet(c, "in", "out", "v", "nvfp4", resume=True)
    late = arrow.encoding_of(pq.read_schema("out/day=4/part.parquet"), "v")
    assert late.tensor_scale == c.quantize(X, "nvfp4").encoding.tensor_scale


def test_a_folder_that_grows_is_unmarked_until_it_is_whole_again(c, tmp_path):
    options = {
        "resume": True,
        "filesystem": fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()),
    }
    arrow.quantize_parquet(c, "in", "out", "v", "int8", **options)
    put("in/day=4/part.parquet", [X[0, 1:]])
    with pytest.raises(ValueError, match="has length 31"):
        arrow.quantize_parquet(c, "in", "out", "v", "int8", **options)
    assert sorted(files_in("out")) == NAMES


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda: None, {"axis": 1}, "other arguments"),
        (lambda: None, {"size": 8}, "other arguments"),
        (lambda: None, {"output_column": "q"}, "other arguments"),
        (lambda: put(f"in/{NAMES[1]}", -X[100:200]), {}, "other data than .*in/day=1"),
        (lambda: shutil.rmtree("in/day=1"), {}, "day=1/part.parquet comes from no file"),
        (lambda: put(f"out/{NAMES[1]}", X), {}, "no record"),
    ],
)
def test_a_job_resumes_no_other_job(c, where, change, options, message):
    arrow.quantize_parquet(c, "in", "out", "v", "int8", **where)
    change()
    before = files_in(".")
    with pytest.raises(ValueError, match=message):
        arrow.quantize_parquet(c, "in", "out", "v", "int8", resume=True, **options, **where)
    assert files_in(".") == before


def test_a_job_warns_of_an_input_that_changed_where_its_footer_does_not_show(c, where):
    x, name = gaussian((4000, 32)), "in/large.parquet"
    pq.write_table(pa.table({"v": list(x)}), name, use_dictionary=False, compression="none")
    os.utime(name, (0, 0))
    arrow.quantize_parquet(c, "in", "out", "v", "int8", **where)
    x[[5, 6]] = x[[6, 5]]
    pq.write_table(pa.table({"v": list(x)}), name, use_dictionary=False, compression="none")
    with pytest.warns(RuntimeWarning, match=r"in/large\.parquet has been written") as seen:
        report = arrow.quantize_parquet(c, "in", "out", "v", "int8", resume=True, **where)
    assert report.warnings == (str(seen[0].message),)

    os.remove("out/large.parquet")
    assert not arrow.quantize_parquet(c, "in", "out", "v", "int8", resume=True, **where).warnings
    encoding = arrow.encoding_of(pq.read_schema("out/large.parquet"), "v")
    assert_same(vectors("out/large.parquet"), c.quantize(x, encoding).data)


def test_a_single_file_and_dequantizing_resume_too(c, where):
    reports = []
    for _ in range(2):
        before = files_in(".")
        arrow.quantize_parquet(c, f"in/{NAMES[0]}", "q.parquet", "v", "int8", resume=True, **where)
        reports.append(
            arrow.dequantize_parquet(c, "q.parquet", "y.parquet", "v", resume=True, **where)
        )
    assert files_in(".") == before
    assert [report.count for report in reports] == [3200, 3200]
    with pytest.raises(ValueError, match="exists already"):
        arrow.quantize_parquet(c, f"in/{NAMES[0]}", "q.parquet", "v", "int8", **where)


@pytest.mark.parametrize(
    ("source", "first", "second"),
    [
        ("in/day={}/part.parquet", "lake/mon.parquet", "lake/tue.parquet"),
        ("in/day={}/part.parquet", "lake/y=1/day=9/a.parquet", "lake/y=2/day=1/a.parquet"),
        ("in/day={}/part.parquet", "lake/2026/12/31.parquet", "lake/2027/01/01.parquet"),
        ("in/day={}", "lake/mon", "lake/tue"),
        ("in/day={}", "lake/y=1/day=9", "lake/y=2/day=1"),
    ],
)
def test_writing_beside_another_encoding_warns_and_each_remedy_works(
    c, where, source, first, second
):
    def two_days(dtype):
        shutil.rmtree("lake", ignore_errors=True)
        arrow.quantize_parquet(c, source.format(0), first, "v", dtype, **where)
        Path(first).with_name("notes").write_text("not Parquet")
        return arrow.quantize_parquet(c, source.format(1), second, "v", dtype, **where)

    with pytest.warns(
        RuntimeWarning, match=f"{first}.* another encoding.*one saved.*axis=0"
    ) as seen:
        assert two_days("int8").warnings == (str(seen[0].message),)
    assert [warning.filename for warning in seen] == [__file__]
    for remedy in (c.quantize(X, "int8").encoding, qw.Encoding("int8", axis=0)):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            two_days(remedy)
        Path(first).with_name("notes").unlink()
        values = arrow.dequantize(c, pq.read_table("lake"), "v")["v"].to_numpy()
        assert_same(np.stack(values), c.dequantize(c.quantize(X[:200], remedy)))


def test_the_warning_comes_before_any_file_and_sees_the_first_of_many(c):
    source = f"in/{NAMES[0]}"
    arrow.quantize_parquet(c, source, "lake/a.parquet", "v", "int8", scale=1)
    same = arrow.quantize(c, pq.ParquetFile(source).read(), "v", "int8", scale=2)
    for number in range(250):
        pq.write_table(same[:1], f"lake/b{number}.parquet")
    with warnings.catch_warnings(), pytest.raises(RuntimeWarning, match=r"a\.parquet"):
        warnings.simplefilter("error")
        arrow.quantize_parquet(c, source, "lake/c.parquet", "v", "int8", scale=2)
    assert len(os.listdir("lake")) == 251


def test_a_plain_key_holds_the_encoding_for_as_long_as_it_is_true(c):
    def plain(path):
        metadata = pq.read_metadata(path).metadata
        return {
            k: qw.Encoding.from_json(v) for k, v in metadata.items() if k.startswith(b"quantwire")
        }

    arrow.quantize_parquet(c, f"in/{NAMES[0]}", "a.parquet", "v", "int8", output_column="q")
    arrow.quantize_parquet(c, "a.parquet", "b.parquet", "v", "uint8")
    q, v = (c.quantize(X[:100], dtype).encoding for dtype in ("int8", "uint8"))
    assert plain("b.parquet") == {b"quantwire.encoding.q": q, b"quantwire.encoding.v": v}
    arrow.dequantize_parquet(c, "b.parquet", "c.parquet", "q")
    assert plain("c.parquet") == {b"quantwire.encoding.v": v}
    pq.write_table(arrow.dequantize(c, pq.ParquetFile("c.parquet").read(), "v"), "d.parquet")
    assert plain("d.parquet") == {}


@pytest.mark.parametrize(("given", "stored"), [("ZSTD", "ZSTD"), (None, "UNCOMPRESSED")])
def test_the_compression_is_the_one_asked_for(c, given, stored):
    arrow.quantize_parquet(c, "in", "out", "v", "int8", compression=given)
    arrow.dequantize_parquet(c, "out", "back", "v", compression=given)
    for folder in ("out", "back"):
        assert pq.read_metadata(f"{folder}/{NAMES[0]}").row_group(0).column(0).compression == stored
    with pytest.raises(ValueError, match=r"'zip'.*zstd"):
        arrow.quantize_parquet(c, "in", "other", "v", "int8", compression="zip")


def test_the_other_columns_have_statistics_for_queries_to_skip_by(c):
    table = pa.table({"v": [[1.0]], "a.b": [2], "s": [{"t": [3]}]})
    arrow.quantize_parquet(c, table, "q.parquet", "v", "int8", scale=1)
    group = pq.read_metadata("q.parquet").row_group(0)
    assert [group.column(i).statistics.max for i in (1, 2)] == [2, 3]
    assert not group.column(0).is_stats_set


def test_a_file_url_may_be_typed_with_any_character(c, tmp_path):
    arrow.quantize_parquet(c, f"file://{tmp_path}/in/", f"file://{tmp_path}/my é#1", "v", "int8")
    assert sorted(files_in("my é#1")) == NAMES


def test_a_mistaken_url_or_file_system_is_refused_and_shows_no_secret(c):
    for url, system, message in [
        ("none://me:hush@b/x?key=hush", None, "'none://b/x'"),
        ("none://me:hush@b/x", fs.LocalFileSystem(), "no plain path in the file system"),
        ("x", "local", "filesystem is a str"),
    ]:
        with pytest.raises(ValueError, match=message) as caught:
            arrow.observe(c, url, "v", filesystem=system)
        assert "hush" not in str(caught.value)


def test_a_broken_link_in_a_folder_is_not_passed_by(c):
    os.symlink("gone", "in/day=1/link.parquet")
    with pytest.raises(FileNotFoundError, match=r"link\.parquet"):
        arrow.observe(c, "in", "v")
