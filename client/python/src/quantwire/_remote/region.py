"""Memory that the server can read and write too. Linux only."""

import ctypes
import functools
import mmap
import os
import select
import socket
import threading
import weakref
from typing import Any

import numpy as np

from .._arguments import Array

_TOKEN_SIZE = 16
_MAP_FIXED, _MAP_NORESERVE, _MADV_COLLAPSE, _HUGE_PAGE = 0x10, 0x4000, 25, 2 << 20
# How long a failed call waits for the server to confirm that it has stopped.
_RECLAIM_SECONDS = 0.5

_regions: "weakref.WeakSet[Region]" = weakref.WeakSet()


class Region:
    """A mapping, which lasts as long as any array made from it, and the server's name for it.

    Attributes:
        detached: Whether the mapping has become a private copy, which the server cannot reach.
    """

    def __init__(self, side: socket.socket, ticket: bytes, size: int) -> None:
        """Redeems a ticket on a connection to the side socket, which it then owns."""
        side.sendall(ticket)
        token, fds, _, _ = socket.recv_fds(side, _TOKEN_SIZE, 1)
        try:
            if len(token) != _TOKEN_SIZE or not fds or os.fstat(fds[0]).st_size < size:
                raise ConnectionError("the server did not honour its ticket")
            os.set_inheritable(fds[0], False)
            self.address = _map_new(size, fds[0])
        except BaseException:
            for fd in fds:
                os.close(fd)
            raise
        side.settimeout(_RECLAIM_SECONDS)
        self._token, self.size, self.detached = token, size, False
        self._side, self._fd = side, fds[0]
        self._lock, self._hangup = threading.Lock(), select.poll()
        self._hangup.register(side, select.POLLHUP)
        # Arrays must still be readable in other exit handlers.
        weakref.finalize(self, _release, self.address, size, self._fd, side).atexit = False
        _regions.add(self)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "typestr": "u1", "shape": (self.size,), "data": (self.address, False)}

    def array(self) -> Array:
        """The memory, as an array that keeps it mapped."""
        return np.asarray(self)

    def live_token(self) -> bytes:
        """The server's name for the region, or nothing once the server no longer has it."""
        with self._lock:
            if self._token and self._hangup.poll(0):
                self._disconnect()
            return self._token

    def reclaim(self) -> None:
        """Returns once no call that has failed can write here any more.

        If the server does not confirm that in time, the mapping becomes a private copy, so that a
        frozen server neither holds up a timeout nor changes the memory when it wakes.
        """
        with self._lock:
            answer = None
            try:
                self._side.sendall(b"\0", socket.MSG_NOSIGNAL)
                answer = self._side.recv(_TOKEN_SIZE)
            except ConnectionError:
                answer = b""
            except OSError:
                pass
            finally:
                if answer is None and not self.detached:
                    self.detached = True
                    # Populating copies every page at once.
                    _map(self.address, self.size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE, self._fd)
                if answer and len(answer) == _TOKEN_SIZE:
                    self._token = answer
                else:
                    self._disconnect()

    def close(self) -> None:
        """Lets the server free its side. The memory stays."""
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        self._token = b""
        self._side.close()


@functools.cache
def _libc() -> ctypes.CDLL:
    # The mmap module cannot replace a mapping in place.
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return libc


def _map_new(size: int, fd: int) -> int:
    """Maps an untouched file, on huge pages where the kernel has them to give."""
    address = _reserve(size)
    try:
        _map(address, size, mmap.MAP_SHARED, fd)
        # Only a stretch that holds a page is collapsed. A refusal leaves ordinary pages.
        for offset in range(0, size, _HUGE_PAGE):
            ctypes.memset(address + offset, 0, 1)
        _libc().madvise(address, size, _MADV_COLLAPSE)
        # Populating charges the pages to this process's container.
        return _map(address, size, mmap.MAP_SHARED | mmap.MAP_POPULATE, fd)
    except BaseException:
        _libc().munmap(address, size)
        raise


def _reserve(size: int) -> int:
    """Addresses that start on a huge page's boundary, as a mapping must to have such pages."""
    size += -size % mmap.PAGESIZE
    start = _map(
        None, size + _HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE, -1
    )
    if before := -start % _HUGE_PAGE:
        _libc().munmap(start, before)
    _libc().munmap(start + before + size, _HUGE_PAGE - before)
    return start + before


def _map(address: int | None, size: int, flags: int, fd: int) -> int:
    """A new mapping, which replaces whatever is at `address`."""
    flags |= 0 if address is None else _MAP_FIXED
    result: int = _libc().mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, 0)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _release(address: int, size: int, fd: int, side: socket.socket) -> None:
    side.close()
    os.close(fd)
    _libc().munmap(address, size)


def disown_regions() -> None:
    """In a forked child, leaves every region to the parent."""
    for region in _regions:
        region._lock = threading.Lock()
        region.close()
