"""The JSON that the clients share: one object, which names its format and version."""

import json
import os
import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ._errors import ArgumentError, about
from ._paths import FilePath, as_path

T = TypeVar("T")

_VERSION = 1


def save(path: FilePath, text: str) -> None:
    """Writes a file."""
    as_path(path).write_text(text, encoding="utf-8")


def dumps(kind: str, fields: dict[str, Any]) -> str:
    """A line for each field that is set, with arrays flat and masked values as null."""
    lines = (
        f"  {json.dumps(name)}: {json.dumps(_plain(name, value))}"
        for name, value in ({"format": kind, "version": _VERSION} | fields).items()
        if value is not None
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _plain(name: str, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    flat = np.ma.filled(value, 0).ravel()
    if flat.dtype.kind != "f":
        return flat.tolist()
    if not np.isfinite(flat).all():
        raise ArgumentError(f"{name} holds {flat[~np.isfinite(flat)][0]}, which JSON cannot")
    # JSON readers round to float64 first, which moves a rare shortest form to the next float32.
    short = np.array([float(str(number)) for number in flat])
    exact = np.where(short.astype(flat.dtype) == flat, short, flat)
    return np.ma.array(exact, mask=np.ma.getmaskarray(value).ravel()).tolist()


def load(path: FilePath, read: Callable[[bytes], T]) -> T:
    """What `read` makes of the text of a file. A failure names the file."""
    text = as_path(path).read_bytes()
    with about(os.fspath(path)):
        return read(text)


def loads(text: str | bytes, kind: str) -> dict[str, Any]:
    """The fields other than the format and the version."""
    if not isinstance(text, str | bytes | bytearray):
        raise ArgumentError(f"text is a {type(text).__name__}, but must be a str or bytes")
    try:
        # The library skips a byte-order mark in bytes only.
        fields = json.loads(text.encode() if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"it is not JSON: {error}") from None
    if not isinstance(fields, dict) or fields.pop("format", None) != kind:
        raise ArgumentError(f'it must be a JSON object whose "format" is "{kind}"')
    if (version := fields.pop("version", None)) != _VERSION:
        raise ArgumentError(
            f"version is {reprlib.repr(version)}, but this release reads version {_VERSION}"
        )
    return fields
