"""Uses the memory of a large result again, once its owner has dropped it.

The allocator does so for smaller ones. A large one it takes from the kernel each time, and the
clearing of those pages adds a third to a cheap conversion.
"""

import collections
import contextlib
import mmap
import sys
import weakref

import numpy as np

from ._arguments import Array
from ._dtypes import BYTE

SIZES = range(32 << 20, (1 << 30) + 1) if sys.platform == "linux" else range(0)

# Pythons built on an old C library have no names for these.
_MADV_FREE, _MADV_HUGEPAGE = 8, 14


class Spare:
    """Holds at most one dropped result, whose pages the kernel may take if it runs short."""

    def __init__(self) -> None:
        self._dropped: collections.deque[mmap.mmap] = collections.deque(maxlen=1)

    def take(self, nbytes: int) -> Array:
        """Bytes of any value, for one of `SIZES`."""
        memory = None
        with contextlib.suppress(IndexError):
            memory = self._dropped.pop()
        if memory is None or not nbytes <= len(memory) <= nbytes + nbytes // 4:
            del memory
            memory = _map(nbytes)
        # Every view of this array keeps it alive.
        array = np.frombuffer(memory, BYTE, nbytes)
        weakref.finalize(array, _keep, weakref.ref(self), memory).atexit = False
        return array


def _map(nbytes: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"a result of {nbytes} bytes: {error}") from None
    _advise(memory, _MADV_HUGEPAGE)
    return memory


def _keep(owner: "weakref.ref[Spare]", memory: mmap.mmap) -> None:
    if spare := owner():
        _advise(memory, _MADV_FREE)
        spare._dropped.append(memory)


def _advise(memory: mmap.mmap, advice: int) -> None:
    with contextlib.suppress(OSError):
        memory.madvise(advice)
