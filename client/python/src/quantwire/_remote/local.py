"""A private server, which ends when its owner does."""

import collections
import os
import shutil
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO

import grpc

from .._errors import Error

_PROGRAM = "quantwire-server"
_KEPT_VARIABLES = ("QUANTWIRE_ISA", "QUANTWIRE_THREADS")
_START_SECONDS, _STOP_SECONDS = 60, 5
# A socket's whole path must fit in 108 bytes.
_MAX_FOLDER_LENGTH = 64

_servers: "weakref.WeakSet[LocalServer]" = weakref.WeakSet()


class LocalServer:
    """A server on a socket in a folder that only this user can enter.

    It exits when its standard input closes. The kernel closes that however this process ends, and
    unlike a parent-death signal it does not depend on the thread that started the server.
    """

    def __init__(self) -> None:
        program = _find_program()
        parent = tempfile.gettempdir()
        if len(os.fsencode(parent)) > _MAX_FOLDER_LENGTH or set(parent) & set(",%?#"):
            parent = "/tmp"
        folder = tempfile.mkdtemp(prefix="quantwire-", dir=parent)
        self.address = f"unix:{folder}/server.sock"
        try:
            self._process = subprocess.Popen(
                [program, f"--listen={self.address}", "--http-listen=", "--exit-with-stdin"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={
                    name: value
                    for name, value in os.environ.items()
                    if not name.startswith("QUANTWIRE_") or name in _KEPT_VARIABLES
                },
                # Ctrl-C at a prompt or in a notebook must interrupt a call, not end the server.
                start_new_session=True,
            )
        except OSError as error:
            os.rmdir(folder)
            raise Error(f"{program} did not start: {error}", grpc.StatusCode.UNAVAILABLE) from None
        self.stop = weakref.finalize(self, _stop, self._process, folder)
        _servers.add(self)
        try:
            self._wait_until_listening(program)
        except BaseException:
            self.stop()
            raise

    def _wait_until_listening(self, program: str) -> None:
        lines: collections.deque[str] = collections.deque(maxlen=5)
        listening, settled = threading.Event(), threading.Event()
        arguments = (self._process.stderr, lines, listening, settled)
        threading.Thread(target=_read_log, args=arguments, daemon=True).start()
        settled.wait(_START_SECONDS)
        if not listening.is_set():
            log = "".join(lines).strip() or "it wrote no message"
            raise Error(f"{program} did not start: {log}", grpc.StatusCode.UNAVAILABLE)

    def _disown(self) -> None:
        self.stop.detach()
        if self._process.stdin:
            self._process.stdin.close()


def _find_program() -> str:
    bundled = shutil.which(_PROGRAM, path=Path(__file__).parents[1] / "bin")
    if program := bundled or shutil.which(_PROGRAM):
        return program
    raise Error(
        f"{_PROGRAM} is neither in this package nor on the PATH. On Linux, run `pip install .` "
        "at the top of a checkout, or run `./dev build` there and put build/bin on the PATH. "
        'Elsewhere, run the container and use Client("127.0.0.1:50051").',
        grpc.StatusCode.FAILED_PRECONDITION,
    )


def _read_log(
    log: IO[bytes],
    lines: "collections.deque[str]",
    listening: threading.Event,
    settled: threading.Event,
) -> None:
    """Reads to the end, as a full pipe would stall the server."""
    with log:
        for line in log:
            if b'"listening"' in line:
                listening.set()
                settled.set()
                break
            lines.append(line.decode(errors="replace"))
        while log.read(1 << 16):
            pass
    settled.set()


def _stop(process: "subprocess.Popen[bytes]", folder: str) -> None:
    try:
        if process.stdin:
            process.stdin.close()
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _after_fork() -> None:
    # A child may use the server, but must neither stop it nor keep it alive.
    for server in _servers:
        server._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
