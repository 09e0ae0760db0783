"""Puts the files of a result in place, so that a reader never sees a part of one."""

import contextlib
import glob
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence

from pyarrow.fs import FileType

from .._errors import ArgumentError
from .places import Local, Place

_PREFIX = ".quantwire-"
# As Hadoop and Spark mark a finished folder.
_MARKER = "_SUCCESS"


class Destination:
    """A file, or a folder of files. Each is written under a hidden name, and then moved.

    A new folder on a disk is itself hidden until it is whole. A store cannot rename a folder, so
    there a marker comes last.

    Args:
        place: Where the result belongs.
        names: The paths of its files below that, or "" alone for a single file.
        resume: Whether to take over what an earlier job left, and to leave this one's on failure.

    Attributes:
        finished: The files that an earlier job left, by name.
    """

    def __init__(self, place: Place, names: Sequence[str], resume: bool) -> None:
        self._place, self._names, self._resume = place, names, resume
        self._is_folder = names[0] != ""
        # Hidden names start alike for one destination, so that its next job can find them.
        self._prefix = f"{_PREFIX}{hashlib.sha256(os.fsencode(place.name)).hexdigest()[:8]}-"
        self._root = place
        self._marker = place / _MARKER if self._is_folder and not isinstance(place, Local) else None
        self._stage: Place | None = None
        self.finished: dict[str, Place] = {}

    def __enter__(self) -> "Destination":
        on_disk = isinstance(self._place, Local)
        if on_disk and self._place.kind() == FileType.NotFound:
            self._stage = self._hidden_in(self._place.parent)
            self._root = self._stage / ".partial"
            self._make_stage(self._stage)
        elif not self._resume and (on_disk or self._holds_a_file()):
            raise self._exists()
        if self._resume:
            self._find_finished()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._finish()
        finally:
            if self._stage and not (self._resume and any(_files_at(self._root))):
                shutil.rmtree(self._stage.path, ignore_errors=True)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Place]:
        """A hidden file that takes this name if the block ends well, and is removed if not."""
        final = self._root / name
        # A stream that is dropped halfway still completes its upload, so it cannot have the name.
        hidden = self._hidden_in(final.parent)
        if self._resume and self._marker and self._marker.kind() == FileType.File:
            self._marker.delete()
        try:
            yield hidden
            if final.kind() == FileType.File:
                raise self._exists()
            hidden.move(final)
        except BaseException:
            with contextlib.suppress(Exception):
                hidden.delete()
            raise

    def _finish(self) -> None:
        if self._stage:
            if self._place.kind() != FileType.NotFound:
                raise self._exists()
            if any((self._root / name).kind() != FileType.File for name in self._names):
                raise ArgumentError(f"another job has taken over the files of {self._place}")
            self._root.move(self._place)
        elif self._marker:
            self._marker.create().close()

    def _make_stage(self, stage: Place) -> None:
        os.makedirs(stage.parent.path or ".", exist_ok=True)
        pattern = glob.escape((stage.parent / self._prefix).path) + "*"
        left = [path for path in glob.glob(pattern) if os.path.isdir(path)] if self._resume else []
        if left:
            os.rename(max(left, key=os.path.getmtime), stage.path)
        else:
            os.mkdir(stage.path)

    def _find_finished(self) -> None:
        found = {file.relative_to(self._root): file for file in _files_at(self._root)}
        if strange := sorted(found.keys() - self._names):
            raise ArgumentError(
                f"{self._root / strange[0]} comes from no file of this source, so the job cannot "
                "resume; remove it or choose another destination"
            )
        if (
            not self._is_folder
            and isinstance(self._root, Local)
            and self._root.kind() == FileType.Directory
        ):
            raise self._exists()
        self.finished = found
        # The unfinished files of jobs that were killed.
        folder = self._root if self._is_folder else self._root.parent
        if folder.kind() == FileType.Directory:
            for place, kind in list(folder.walk() if self._is_folder else folder.children()):
                if kind == FileType.File and place.name.startswith(self._prefix):
                    place.delete()

    def _holds_a_file(self) -> bool:
        """An empty folder in a store is only a trace of files that have gone."""
        marked = (self._place / _MARKER).kind() == FileType.File
        return marked or any(_files_at(self._place))

    def _hidden_in(self, folder: Place) -> Place:
        return folder / f"{self._prefix}{secrets.token_hex(6)}"

    def _exists(self) -> ArgumentError:
        remedy = "" if self._resume else ", or go on with its job by resume=True"
        return ArgumentError(
            f"{self._place} exists already; remove it or choose another name{remedy}"
        )


def _files_at(place: Place) -> Iterator[Place]:
    """The files that a reader would find there."""
    if (kind := place.kind()) == FileType.Directory:
        below = place.walk()
        yield from (p for p, kind in below if kind != FileType.Directory and not p.is_hidden)
    elif kind != FileType.NotFound:
        yield place
