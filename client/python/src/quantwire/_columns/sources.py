"""Takes what a caller gives as data, and finds its parts."""

import dataclasses
import itertools
import posixpath
import sys
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileType

from .._errors import ArgumentError
from . import parquet
from .parts import InMemory, Part, Scan, Stream
from .places import Place, is_path, locate, sharing

# These tables keep the files of deleted rows, and only their logs tell which those are.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_DUCKDB_ROWS = 8192


@dataclasses.dataclass
class Source:
    """The data of a call.

    Attributes:
        parts: Its rows, in order.
        names: The path of each part below the whole; "" for a part that is the whole.
        given: The files or the folder that the caller named, if any.
    """

    parts: Sequence[Part]
    names: Sequence[str] = ("",)
    given: Sequence[Place] = ()


def open_source(data: Any, system: Any, field: str) -> Source:
    """Reads no rows yet."""
    if is_path(data):
        root = locate(data, system, field)
        places = _files_below(root) if root.kind() == FileType.Directory else [root]
        return Source(parquet.open_all(places), [p.relative_to(root) for p in places], [root])
    if isinstance(data, list | tuple):
        places = sharing(locate(item, system, f"{field}[{i}]") for i, item in enumerate(data))
        names = _relative_names(places, field)
        return Source(parquet.open_all(places), names, places)
    return Source([_as_part(data, field)])


def _as_part(data: Any, field: str) -> Part:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return InMemory(data)
    if isinstance(data, pa.RecordBatchReader):
        return Stream.of_reader(data)
    if _is_a(data, "pyarrow.dataset", "Dataset"):
        return Scan(data)
    if _is_a(data, "pandas", "DataFrame"):
        return InMemory(pa.table(data))
    if _is_a(data, "polars", "DataFrame"):
        # Its stream has string views, which older versions of pyarrow cannot write.
        return InMemory(data.to_arrow())
    if _is_a(data, "pyarrow.dataset", "Scanner"):
        return Stream.of_scanner(data)
    if _is_a(data, "duckdb", "DuckDBPyRelation") and hasattr(type(data), "to_arrow_reader"):
        # Left to itself, it makes batches of 131,072 rows or more, which for vectors is too much.
        return Stream.of_reader(data.to_arrow_reader(_DUCKDB_ROWS))
    problem = ""
    if hasattr(type(data), "__arrow_c_stream__"):
        try:
            return Stream.of_reader(pa.RecordBatchReader.from_stream(data))
        except pa.ArrowInvalid as error:
            problem = f" ({error})"
    raise ArgumentError(
        f"{field} is a {type(data).__name__}{problem}, but must be a table, a batch, a Dataset, "
        "a stream of batches with __arrow_c_stream__, a path, or a list of Parquet files"
    )


def _is_a(data: Any, module: str, name: str) -> bool:
    """Imports nothing: whoever has made one has done that."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _files_below(folder: Place) -> list[Place]:
    places = []
    for place, kind in folder.walk():
        if place.name in _TABLE_LOGS:
            raise ArgumentError(
                f"{place.parent} is a {_TABLE_LOGS[place.name]} table, whose files may hold "
                "deleted rows; convert it with quantwire.spark, or export it to plain Parquet first"
            )
        if kind != FileType.Directory and not place.is_hidden:
            places.append(place)
    if not places:
        raise ArgumentError(f"{folder} holds no Parquet file")
    return places


def _relative_names(places: Sequence[Place], field: str) -> list[str]:
    """Each file's path below the folder that holds them all, with any partitions above that."""
    if not places:
        raise ArgumentError(f"{field} is an empty list, but must name a Parquet file")
    paths = [place.whole().path.split("/") for place in places]
    if len(set(map(tuple, paths))) < len(paths):
        raise ArgumentError(f"{field} names two files of the same path")
    levels = zip(*(path[:-1] for path in paths), strict=False)
    depth = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    while depth and "=" in paths[0][depth - 1]:
        depth -= 1
    return [posixpath.join(*path[depth:]) for path in paths]
