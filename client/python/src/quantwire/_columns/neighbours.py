"""Looks beside a new result for codes that a reader of both would mistake."""

import contextlib
import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from pyarrow.fs import FileType

from .._encoding import Encoding
from . import parquet
from .places import Place
from .schema import stored_encoding

# How many files and folders are looked at, from each end of the order of their names. Readers take
# the first file's encoding, and the last files are the latest.
_FROM_EACH_END = 100
# A folder of this name is read as a part of the one above: "day=7", "2026", "2026-01-07".
_PARTITION = re.compile(r".+=.*|[0-9][0-9_-]*")
_SUFFIXES = ("", ".parquet", ".parq", ".pq")


def warnings_beside(destination: Place, names: Sequence[str], field: pa.Field) -> tuple[str, ...]:
    """A sentence if a file near `destination`, which will hold `names`, has another encoding."""
    destination, ours = destination.whole(), stored_encoding(field)
    root, depth = destination.parent, 1 + max(name.count("/") + bool(name) for name in names)
    while _PARTITION.fullmatch(root.name) and root.parent.path:
        root, depth = root.parent, depth + 1
    suffixes = (*_SUFFIXES, posixpath.splitext(names[0] or destination.name)[1].lower())

    @functools.cache
    def listing(path: str) -> list[tuple[Place, FileType]]:
        # What cannot be read is no reason to stop a job that does not need it.
        with contextlib.suppress(OSError, pa.ArrowException):
            return [
                (place, kind)
                for place, kind in (root / path).children()
                if not place.is_hidden
                and place.path != destination.path
                and (
                    kind == FileType.Directory
                    or (
                        kind == FileType.File
                        and posixpath.splitext(place.name)[1].lower() in suffixes
                    )
                )
            ]
        return []

    def below(path: str, depth: int, step: int) -> Iterator[tuple[Place, FileType]]:
        for place, kind in listing(path)[::step]:
            is_entered = kind == FileType.Directory and (depth > 1 or "=" in place.name)
            if is_entered or kind == FileType.File:
                yield place, kind
            if is_entered:
                yield from below(place.relative_to(root), depth - 1, step)

    ends = (itertools.islice(below("", depth, step), _FROM_EACH_END) for step in (1, -1))
    files = (
        {p.path: p for p, kind in itertools.chain(*ends) if kind == FileType.File}
        if root.path
        else {}
    )
    with ThreadPoolExecutor(parquet.FOOTERS_AT_ONCE) as pool:
        found = pool.map(functools.partial(_encoding_in, column=field.name), files.values())
        others = [
            p for p, theirs in zip(files.values(), found, strict=True) if theirs not in (None, ours)
        ]
    if not others:
        return ()
    return (
        f"{others[0]} holds column {field.name!r} under another encoding than {destination}, and a "
        "reader of both would give one the other's scale; quantize every part with one saved "
        "encoding, or with axis=0 to store a scale for each row",
    )


def _encoding_in(place: Place, column: str) -> Encoding | None:
    try:
        return stored_encoding(parquet.File(place).schema.field(column))
    except (OSError, LookupError, ValueError):
        return None
