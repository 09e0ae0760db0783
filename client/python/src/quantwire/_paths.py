"""The paths that callers give, which are all local."""

import os
import re
from pathlib import Path

from ._errors import ArgumentError

FilePath = str | os.PathLike[str]

# One letter is a Windows drive. One slash is enough, as `Path("s3://b")` keeps only one.
_URL = re.compile(r"\s*[a-z][a-z0-9+.:-]+:[/\\]", re.IGNORECASE)


def as_path(value: FilePath, field: str = "path") -> Path:
    """A local path. A URL is refused, since it would be taken for a folder such as "s3:"."""
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{field} is a {type(value).__name__}, but must be a path")
    # The path classes of cloud libraries show their URL, but may give a local cache's path.
    if _URL.match(text := str(value)) or _URL.match(text := os.fspath(value)):
        raise ArgumentError(f"{field} is the URL {text!r}, but must be a local path")
    return Path(value)
