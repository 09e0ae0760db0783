"""Where files lie: on a local disk, or in any file system of pyarrow or fsspec."""

import abc
import contextlib
import dataclasses
import os
import posixpath
import re
import string
import sys
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import fs
from typing_extensions import Self

from .._errors import ArgumentError
from .._paths import as_path

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)
# The schemes whose URLs are plain paths in the file systems of these names.
_SCHEMES = {"s3": ("s3",), "gcs": ("gs", "gcs"), "abfs": ("abfs", "abfss")}
# pyarrow moves an object in S3 with one request to copy it, which takes no larger one.
_LARGEST_MOVE_IN_S3 = 5 << 30


@dataclasses.dataclass(frozen=True)
class Place(abc.ABC):
    """A file or a folder, which need not exist. Its `str` is for messages, and has no secret."""

    path: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return dataclasses.replace(self, path=posixpath.dirname(self.path))

    @property
    def is_hidden(self) -> bool:
        """Whether Spark and pyarrow pass it by. Hadoop marks a folder in S3 with that ending."""
        return self.name.startswith((".", "_")) or self.name.endswith("_$folder$")

    @property
    def largest_file(self) -> float:
        """The most bytes that `move` takes."""
        return float("inf")

    def __truediv__(self, relative: str) -> Self:
        path = posixpath.join(self.path, relative) if relative else self.path
        return dataclasses.replace(self, path=path)

    @abc.abstractmethod
    def kind(self) -> fs.FileType:
        """A file, a directory, something else, or not found."""

    @abc.abstractmethod
    def children(self) -> list[tuple[Self, fs.FileType]]:
        """What lies in this folder, in the order of the names."""

    @abc.abstractmethod
    def modified(self) -> int | None:
        """When the file was last written, in nanoseconds, if that can be known."""

    def whole(self) -> Self:
        """The same place by its full path."""
        return self

    def real(self) -> Self:
        """Likewise, and through no link."""
        return self

    @abc.abstractmethod
    def open(self) -> pa.NativeFile:
        """The file, for reading."""

    @abc.abstractmethod
    def create(self) -> pa.NativeFile:
        """A new file, with any folders that it needs."""

    @abc.abstractmethod
    def move(self, to: Self) -> None:
        """Gives a file another name, under which it appears all at once."""

    @abc.abstractmethod
    def delete(self) -> None:
        """Removes a file."""

    def walk(self) -> Iterator[tuple[Self, fs.FileType]]:
        """Everything below this folder, but not what lies in hidden folders."""
        for child, kind in self.children():
            yield child, kind
            if kind == fs.FileType.Directory and not child.is_hidden:
                yield from child.walk()

    def relative_to(self, folder: "Place") -> str:
        return self.path[len(folder.path) :].lstrip("/")

    def is_inside(self, other: "Place") -> bool:
        """Whether it is `other`, or lies below it."""
        alike = vars(self).get("system") == vars(other).get("system")
        return alike and f"{self.real().path}/".startswith(other.real().path.rstrip("/") + "/")


@dataclasses.dataclass(frozen=True)
class Local(Place):
    """On a disk, where a folder can be renamed too."""

    def __str__(self) -> str:
        return self.path

    def kind(self) -> fs.FileType:
        if os.path.isdir(self.path):
            return fs.FileType.Directory
        if os.path.isfile(self.path):
            return fs.FileType.File
        return fs.FileType.Unknown if os.path.lexists(self.path) else fs.FileType.NotFound

    def children(self) -> list[tuple[Self, fs.FileType]]:
        # pyarrow's listing would leave out a broken link, and so its rows, without a word.
        children = (self / name for name in sorted(os.listdir(self.path or ".")))
        return [(child, child.kind()) for child in children]

    def modified(self) -> int | None:
        return os.stat(self.path).st_mtime_ns

    def whole(self) -> Self:
        return type(self)(os.path.abspath(self.path).replace(os.sep, "/"))

    def real(self) -> Self:
        return type(self)(os.path.realpath(self.path).replace(os.sep, "/"))

    def open(self) -> pa.NativeFile:
        return pa.OSFile(self.path)

    def create(self) -> pa.NativeFile:
        os.makedirs(self.parent.path or ".", exist_ok=True)
        return pa.OSFile(self.path, "wb")

    def move(self, to: Self) -> None:
        os.rename(self.path, to.path)

    def delete(self) -> None:
        os.remove(self.path)


@dataclasses.dataclass(frozen=True)
class Stored(Place):
    """In a file system that may be an object store."""

    system: fs.FileSystem
    scheme: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}"

    @property
    def largest_file(self) -> float:
        return _LARGEST_MOVE_IN_S3 if self.system.type_name == "s3" else super().largest_file

    def kind(self) -> fs.FileType:
        return self.system.get_file_info(self.path).type

    def children(self) -> list[tuple[Self, fs.FileType]]:
        found = self.system.get_file_info(fs.FileSelector(self.path))
        # The object that marks a folder may be listed as lying in it.
        kinds = {info.base_name: info.type for info in found if not info.path.endswith("/")}
        return [(self / name, kinds[name]) for name in sorted(kinds)]

    def modified(self) -> int | None:
        if not isinstance(handler := getattr(self.system, "handler", None), fs.FSSpecHandler):
            time = self.system.get_file_info(self.path).mtime
        else:
            try:
                time = handler.fs.modified(self.path)
            except NotImplementedError:
                time = None
        # A store's listings may be more precise than its answers about one file.
        return None if time is None else int(time.timestamp()) * 10**9

    def open(self) -> pa.NativeFile:
        return self.system.open_input_file(self.path)

    def create(self) -> pa.NativeFile:
        # Object stores need no folders, and s3fs would make a mistyped bucket along with them.
        with contextlib.suppress(FileNotFoundError):
            return self.system.open_output_stream(self.path, compression=None)
        self.system.create_dir(self.parent.path)
        return self.system.open_output_stream(self.path, compression=None)

    def move(self, to: Self) -> None:
        try:
            self.system.move(self.path, to.path)
        except NotImplementedError:
            # Azure's plain accounts can only copy.
            self.system.copy_file(self.path, to.path)
            self.delete()

    def delete(self) -> None:
        self.system.delete_file(self.path)


def is_path(value: Any) -> bool:
    """Whether `locate` is what reads this argument."""
    return isinstance(value, str | os.PathLike)


def one_for_each(system: Any) -> tuple[Any, Any]:
    """The file systems of a source and of a destination."""
    is_pair = isinstance(system, tuple | list) and len(system) == 2
    return (system[0], system[1]) if is_pair else (system, system)


def locate(value: Any, system: Any, field: str) -> Place:
    """The place of a path or a URL, in the file system of pyarrow or fsspec if one is given."""
    # The path classes of cloud libraries show their URL, but may give a local cache's path.
    url = _URL.fullmatch(str(value)) if is_path(value) else None
    if system is None and url:
        system, path = _resolve(url[0], field)
        return _place(system, path, url[1].lower())
    if system is None:
        return Local(as_path(value, field).as_posix())
    native, schemes = _as_native(system)
    if not url:
        return _place(native, as_path(value, field).as_posix(), schemes[0])
    if url[1].lower() not in schemes or re.match(r"[^/]*@|.*\?", url[2]):
        raise ArgumentError(
            f"{field} is the URL {_shown(url[0])!r}, which is no plain path in the file system "
            f"that was given, of {schemes[0]}; give its path there, or a pair of file systems"
        )
    return _place(native, url[2], schemes[0])


def sharing(places: Iterable[Place]) -> list[Place]:
    """The same places, with one file system for each store: every other has its own connections."""
    systems: list[fs.FileSystem] = []

    def shared(place: Stored) -> Stored:
        if place.system not in systems:
            systems.append(place.system)
        return dataclasses.replace(place, system=systems[systems.index(place.system)])

    return [shared(place) if isinstance(place, Stored) else place for place in places]


def _place(system: fs.FileSystem, path: str, scheme: str) -> Place:
    path = path.rstrip("/") or path
    return Local(path) if isinstance(system, fs.LocalFileSystem) else Stored(path, system, scheme)


def _resolve(url: str, field: str) -> tuple[fs.FileSystem, str]:
    # People type spaces and accents as they are, and a "#" would cut the path short.
    quoted = urllib.parse.quote(url, safe=string.punctuation.replace("#", ""))
    try:
        system, path = fs.FileSystem.from_uri(quoted)
    except (pa.ArrowException, ImportError) as error:
        problem = str(error).replace(quoted, _shown(url))
        raise ArgumentError(
            f"{field} is the URL {_shown(url)!r}, which pyarrow cannot open ({problem}); "
            "give a path and filesystem="
        ) from None
    return system, path


def _shown(url: str) -> str:
    """Less the parts that may hold a secret."""
    return re.sub(r"(?<=://)[^?]*@|\?.*", "", url)


def _as_native(system: Any) -> tuple[fs.FileSystem, tuple[str, ...]]:
    """pyarrow's form of a file system, and the schemes of its URLs."""
    if isinstance(system, fs.LocalFileSystem):
        return system, ("file",)
    if isinstance(system, fs.FileSystem):
        return system, _SCHEMES.get(system.type_name, (system.type_name,))
    fsspec = sys.modules.get("fsspec")
    if fsspec is None or not isinstance(system, fsspec.AbstractFileSystem):
        raise ArgumentError(
            f"filesystem is a {type(system).__name__}, but must be one of pyarrow or fsspec"
        )
    schemes = (system.protocol,) if isinstance(system.protocol, str) else tuple(system.protocol)
    if "file" in schemes:
        return fs.LocalFileSystem(), schemes
    # It remembers listings, which another process may have outdated.
    system.invalidate_cache()
    return fs.PyFileSystem(fs.FSSpecHandler(system)), schemes
