"""Results that are as asked, but probably not as meant."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import gaussian

import quantwire as qw
from quantwire import arrow

RANGES = {"profile": "sentence-transformers", "axis": 1}


def warned_once(call, match):
    """The result of a call that warns once, about a line of this file."""
    with pytest.warns(RuntimeWarning, match=match) as caught:
        result = call()
    assert [warning.filename for warning in caught] == [__file__]
    return result


@pytest.mark.parametrize("count", [1, 300_000])
def test_finite_values_that_become_infinite_are_counted_and_warned_of(client, count):
    x = np.tile(np.float32([70_000, -70_000, np.inf, 1]), count)
    for _ in range(2):
        warned_once(lambda: client.cast(x, "float16"), "infinit")
        report = client.last_report
        assert (report.overflow_count, report.clipped_high) == (2 * count, 0)
        assert len(report.warnings) == 1
    q = qw.QuantizedTensor([100, 1], "int8", scale=1000)
    warned_once(lambda: client.dequantize(q, "float16"), "infinit")
    assert client.last_report.overflow_count == 1


def test_a_column_that_looks_like_codes_without_their_encoding_warns(client):
    table = pa.table({"v": list(np.int8([[1, -127], [127, 3]]))})
    with pytest.warns(RuntimeWarning, match="'v' holds int8 with no encoding"):
        assert arrow.observe(client, table, "v").max == 127
    with pytest.warns(RuntimeWarning, match="'v' holds int8 with no encoding"):
        arrow.quantize(client, table, "v", "int4")


def test_ranges_computed_from_one_row_point_to_calibrate(client):
    q = warned_once(lambda: client.quantize(gaussian((1, 8)), "int8", **RANGES), "alibrate")
    assert q.report.warnings
    one_row = pa.table({"v": list(gaussian((1, 8)))})
    warned_once(lambda: arrow.quantize(client, one_row, "v", "int8", **RANGES), "alibrate")


def test_a_column_in_chunks_of_one_row_gives_no_warning(client):
    table = pa.concat_tables(pa.table({"v": [row]}) for row in gaussian((3, 8)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        arrow.quantize(client, table, "v", "int8", **RANGES)


def test_a_column_warns_once_for_all_its_parts(client, tmp_path):
    table = pa.concat_tables([pa.table({"v": [[70_000.0, 1.0]]})] * 3)
    warned_once(lambda: arrow.quantize(client, table, "v", "float16"), "infinit")
    assert client.last_report.overflow_count == 3
    pq.write_table(arrow.quantize(client, table, "v", "int8"), tmp_path / "q")
    paths = tmp_path / "q", tmp_path / "y"
    report = warned_once(lambda: arrow.dequantize_parquet(client, *paths, "v", "fp16"), "infinit")
    assert report.overflow_count == 3


def test_calibrating_on_one_value_for_each_group_is_warned_of(client):
    one, two = (client.observe(gaussian((rows, 8)), axis=1) for rows in (1, 2))
    warned_once(lambda: client.calibrate(one, "int8", profile=RANGES["profile"]), "more samples")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        client.calibrate(two, "int8", profile=RANGES["profile"])
