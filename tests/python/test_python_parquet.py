"""Parquet files and folders."""

import contextlib
import datetime
import fcntl
import os
import pty
import signal
import struct
import termios
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import assert_same, gaussian, run_python, start_python

import quantwire as qw
from quantwire import arrow
from quantwire._columns import parquet

# Later rows are larger, so a scale taken from one batch would not do for the next.
X = gaussian((600, 32)) * np.linspace(1, 5, 600, dtype=np.float32)[:, None]
TABLE = pa.table({"id": range(600), "v": list(X), "text": [f"row {i}" for i in range(600)]})


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A file of several batches, alone in the working directory."""
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 16 << 10)
    monkeypatch.chdir(tmp_path)
    pq.write_table(TABLE, "my data.parquet", write_page_checksum=True, row_group_size=250)
    return tmp_path / "my data.parquet"


def vectors(path):
    return np.stack(pq.read_table(path)["v"].to_numpy())


@contextlib.contextmanager
def leaves_no_trace(folder):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = contents()
    yield
    assert contents() == before


@pytest.mark.parametrize("fields", [{}, {"scale": 0.03}, {"axis": 1}, {"axis": 0}], ids=str)
def test_a_file_converts_as_one_tensor_and_is_enough_to_dequantize(client, source, fields):
    q = client.quantize(X, "int8", **fields)
    assert arrow.quantize_parquet(client, source, "q.parquet", "v", "int8", **fields) == q.report
    assert pq.read_metadata("q.parquet").num_row_groups > 3
    if fields != {"axis": 0}:
        assert_same(vectors("q.parquet"), q.data)
        assert arrow.encoding_of(pq.read_schema("q.parquet"), "v") == q.encoding

    source.unlink()
    assert arrow.dequantize_parquet(client, "q.parquet", "new/y.parquet", "v").count == X.size
    assert_same(vectors("new/y.parquet"), client.dequantize(q))
    assert pq.read_table("new/y.parquet").drop_columns("v") == TABLE.drop_columns("v")
    assert sorted(os.listdir()) == ["new", "q.parquet"]


@pytest.mark.parametrize("kind", [pa.large_list(pa.float16()), pa.list_(pa.float64(), 32)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "int4"])
def test_other_types_and_null_rows_survive_the_file(client, source, kind, dtype):
    x = X.astype(kind.value_type.to_pandas_dtype())
    table = pa.table({"v": pa.array([None] * 300 + list(x), kind)})
    if isinstance(kind, pa.FixedSizeListType):
        table = table[300:]  # Older releases of pyarrow cannot read these with nulls.
    pq.write_table(table, source)
    arrow.quantize_parquet(client, source, "q.parquet", "v", dtype)
    result = arrow.dequantize(client, pq.read_table("q.parquet"), "v")["v"]
    assert result.is_null() == table["v"].is_null()
    assert result.drop_null().to_pylist() == client.dequantize(client.quantize(x, dtype)).tolist()


def test_a_folder_keeps_its_files_and_has_one_encoding(client, source):
    parts = {"day=1/a.parquet": TABLE[:0], "day=1/b.parquet": TABLE[:400], "day=2/c": TABLE[400:]}
    for name, table in parts.items():
        (path := source.parent / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path)
    for ignored in ("_SUCCESS", "day=1/.b.parquet.crc"):
        (source.parent / "in" / ignored).touch()

    assert arrow.observe(client, "in", "v", axis=1) == client.observe(X, axis=1)
    arrow.quantize_parquet(client, "in", "out", "v", "int8")
    out = source.parent / "out"
    assert {str(p.relative_to(out)) for p in out.rglob("*") if p.is_file()} == set(parts)
    assert_same(vectors(out), client.quantize(X, "int8").data)
    assert pq.read_table(out)["day"].to_pylist() == [1] * 400 + [2] * 200


def test_a_part_with_no_vector_takes_the_type_of_the_others(client, source):
    os.mkdir("in")
    parts = pa.nulls(0), pa.nulls(2), TABLE["v"]
    for number, part in enumerate(parts):
        pq.write_table(pa.table({"v": part}), f"in/{number}.parquet")
    arrow.quantize_parquet(client, "in", "out", "v", "int8")
    codes = client.quantize(X, "int8").data.tolist()
    assert pq.read_table("out")["v"].to_pylist() == [None, None, *codes]


@pytest.mark.parametrize(("log", "name"), [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")])
def test_a_table_whose_files_may_hold_deleted_rows_is_refused(client, source, log, name):
    os.makedirs(f"in/{log}")
    source.rename("in/part.parquet")
    with pytest.raises(ValueError, match=f"in is a {name} table"):
        arrow.quantize_parquet(client, "in", "out", "v", "int8")


def test_timestamps_stay_in_the_form_that_spark_reads(client, source):
    times = [datetime.datetime(9999, 12, 31, 1, 2, 3, 456789)]
    table = pa.table({"v": [[1.0, 2.0]], "time": times})
    pq.write_table(table, source, use_deprecated_int96_timestamps=True, store_schema=False)
    arrow.quantize_parquet(client, source, "q.parquet", "v", "int8")
    assert pq.read_metadata("q.parquet").schema.column(1).physical_type == "INT96"
    assert pq.read_table("q.parquet", coerce_int96_timestamp_unit="us")["time"].to_pylist() == times


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_late_bit(path):
    chunk, data = pq.read_metadata(path).row_group(2).column(1), bytearray(path.read_bytes())
    data[chunk.data_page_offset + 1000] ^= 1
    path.write_bytes(data)


def add_a_short_row(path):
    pq.write_table(pa.table({"v": [*X, X[0, 1:]]}), path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "not a sound Parquet file"),
        (lambda path: path.write_text("id,v\n"), "not a sound Parquet file"),
        (flip_a_late_bit, "not a sound Parquet file.*checksum"),
        (add_a_short_row, "row 600 has length 31"),
        (lambda path: pq.write_table(TABLE.drop_columns("v"), path), "no column 'v'.*'id', 'text'"),
    ],
)
@pytest.mark.parametrize("fields", [{}, {"scale": 1}], ids=str)
def test_bad_input_is_named_and_leaves_no_output(client, source, damage, message, fields):
    damage(source)
    with (
        leaves_no_trace(source.parent),
        pytest.raises(qw.Error, match=f"data.parquet: .*{message}"),
    ):
        arrow.quantize_parquet(client, source, "q.parquet", "v", "int8", **fields)


def test_nothing_is_overwritten_or_added_to_the_input(client, source):
    os.mkdir("empty")
    for paths, message in [
        ((source, source), "exists already"),
        ((source, "empty"), "exists already"),
        ((".", "out"), "inside the input"),
        (("empty", "out"), "holds no Parquet file"),
    ]:
        with leaves_no_trace(source.parent), pytest.raises(qw.Error, match=message):
            arrow.quantize_parquet(client, *paths, "v", "int8")
    with pytest.raises(FileNotFoundError, match=r"missing\.parquet"):
        arrow.quantize_parquet(client, "missing.parquet", "out", "v", "int8")


@pytest.mark.parametrize("failure", ["ctrl-c", "lost server"])
def test_a_job_that_fails_halfway_leaves_no_output(start_server, source, failure):
    server = start_server()

    class Failing(qw.Client):
        calls = 0

        def quantize(self, *arguments, **options):
            self.calls += 1
            if self.calls == 4 and failure == "ctrl-c":
                raise KeyboardInterrupt
            if self.calls == 4:
                server.process.kill()
                server.process.wait()
            return super().quantize(*arguments, **options)

    expected = KeyboardInterrupt if failure == "ctrl-c" else qw.Error
    client = Failing(server.unix_address, retries=0)
    with client, leaves_no_trace(source.parent), pytest.raises(expected):
        arrow.quantize_parquet(client, source, "q.parquet", "v", "int8", scale=1)
    assert client.calls == 4


def test_a_full_disk_or_a_kill_leaves_nothing_that_a_reader_sees(server, source):
    code = """
        import resource, signal
        from quantwire import arrow
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        job = (qw.Client(sys.argv[1]), sys.argv[2], "q.parquet", "v", "int8")
        try:
            arrow.quantize_parquet(*job)
        except OSError:
            print(len(os.listdir()), flush=True)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        arrow.quantize_parquet(*job)
    """
    with start_python(code, server.address, source) as process:
        assert process.stdout.read() == "1\n"
    assert process.returncode == -signal.SIGXFSZ
    assert [name for name in os.listdir() if not name.startswith(".")] == [source.name]
    assert pq.read_table(".") == TABLE


def test_progress_shows_on_a_terminal_only(client, source, capsys):
    arrow.quantize_parquet(client, source, "quiet.parquet", "v", "int8", scale=1)
    assert capsys.readouterr().err == ""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with open(screen, "rb", 0) as shown, open(terminal, "w") as t, contextlib.redirect_stderr(t):
        arrow.quantize_parquet(client, source, "q.parquet", "v", "int8", scale=1)
        print("end", file=t, flush=True)
        text = b""
        while b"end" not in text:
            text += shown.read(4096)
    assert b"converting: 100%" in text
    assert b"600/600" in text


def test_importing_the_client_loads_no_extra_and_nothing_slow():
    assert (
        run_python("print({'ml_dtypes', 'pyarrow', 'pyspark', 'tqdm'} & set(sys.modules))")
        == "set()\n"
    )


@pytest.mark.parametrize("url", ["none://b/out.parquet", Path("none://b/x"), "dbfs:/x", "A::b://c"])
def test_a_url_is_never_taken_as_a_local_path(client, source, url):
    statistics, encoding = client.observe(X), qw.Encoding("int8")
    # Even where such a folder exists, as an earlier mistake may have left it.
    Path(url).parent.mkdir(parents=True)
    calls = [
        lambda: arrow.quantize_parquet(client, source, url, "v", "int8"),
        lambda: arrow.quantize_parquet(client, url, "q.parquet", "v", "int8"),
        lambda: arrow.dequantize_parquet(client, source, url, "v"),
        lambda: arrow.dequantize_parquet(client, url, "q.parquet", "v"),
        lambda: arrow.observe(client, url, "v"),
        lambda: statistics.save(url),
        lambda: qw.Statistics.load(url),
        lambda: encoding.save(url),
        lambda: qw.Encoding.load(url),
        lambda: qw.Client(token_file=url),
    ]
    for call in calls:
        with leaves_no_trace(source.parent), pytest.raises(ValueError, match="is the URL"):
            call()


def test_a_colon_elsewhere_in_a_path_is_no_url(client, source):
    for name in ("12:00.parquet", "out/at=12:/q.parquet", "./s3:/q.parquet"):
        assert arrow.quantize_parquet(client, source, name, "v", "int8").count == X.size


def test_the_columns_that_releases_stored_give_their_values(client):
    table = pq.read_table(Path(__file__).parents[1] / "stored" / "columns.parquet")
    for column in ("one", "per_row"):
        table = arrow.dequantize(client, table, column)
    assert table.to_pydict() == {
        "id": [1, 2, 3],
        "one": [[1, -2, 0.5, 7], None, [3.5, 0, -14, 6]],
        "per_row": [[1, -2, 0, 7], None, [4, 0, -14, 6]],
    }


def test_a_stored_column_with_a_second_scale_gives_its_values_by_either_key(client):
    file = pq.ParquetFile(Path(__file__).parents[1] / "stored" / "nvfp4.parquet")
    expected = {"v": [[1, -2, 0.5, 6] * 4, [3, 0, -12, 6] * 4]}
    assert arrow.dequantize(client, file.read(), "v").to_pydict() == expected
    encoding = qw.Encoding.from_json(file.metadata.metadata[b"quantwire.encoding.v"].decode())
    bare = pa.table({"v": file.read()["v"]})
    assert arrow.dequantize(client, bare, "v", encoding=encoding).to_pydict() == expected
