"""The JSON files that the clients share: one object, which names its format and version."""

import json
import os
import reprlib
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import ArgumentError

_VERSION = 1


def save(path: str | os.PathLike[str], kind: str, fields: dict[str, Any]) -> None:
    """Writes a field a line, and arrays flat."""
    lines = (
        f"  {json.dumps(name)}: {json.dumps(_plain(name, value))}"
        for name, value in ({"format": kind, "version": _VERSION} | fields).items()
    )
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _plain(name: str, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    flat = value.ravel()
    if flat.dtype.kind != "f":
        return flat.tolist()
    if not np.isfinite(flat).all():
        raise ArgumentError(f"{name} holds {flat[~np.isfinite(flat)][0]}, which JSON cannot")
    # JSON readers round to float64 first, which moves a rare shortest form to the next float32.
    short = np.array([float(str(number)) for number in flat])
    return np.where(short.astype(flat.dtype) == flat, short, flat).tolist()


def load(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """The other fields of a file of this format."""
    try:
        fields = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"the file is not JSON: {error}") from None
    if not isinstance(fields, dict) or fields.pop("format", None) != kind:
        raise ArgumentError(f'the file must be a JSON object whose "format" is "{kind}"')
    if (version := fields.pop("version", None)) != _VERSION:
        raise ArgumentError(
            f"version is {reprlib.repr(version)}, but this release reads version {_VERSION}"
        )
    return fields
