"""The columns that Hive's `key=value` folders stand for."""

import re
import urllib.parse
from collections.abc import Sequence

import pyarrow as pa

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions(names: Sequence[str]) -> dict[str, pa.Array]:
    """For each key, its value in each of these paths: integers if all are, as pyarrow has it."""
    found = [_pairs(name) for name in names]
    columns = {}
    for key in dict.fromkeys(key for pairs in found for key in pairs):
        texts = [None if (text := pairs.get(key, _NULL)) == _NULL else text for pairs in found]
        integral = all(text is None or re.fullmatch(r"-?[0-9]{1,9}", text) for text in texts)
        columns[key] = pa.array(texts, pa.string()).cast(pa.int32() if integral else pa.string())
    return columns


def _pairs(name: str) -> dict[str, str]:
    folders = re.findall(r"([^/=]+)=([^/]*)/", name)
    return {urllib.parse.unquote(key): urllib.parse.unquote(value) for key, value in folders}
