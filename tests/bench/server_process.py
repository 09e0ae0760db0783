"""A real server for a benchmark, and the memory that it holds."""

import contextlib
import re
from pathlib import Path

from conftest import Server


@contextlib.contextmanager
def running(*flags):
    server = Server(*flags)
    try:
        yield server
    finally:
        server.stop()


def memory(server, field):
    """A figure from the process's status, in MiB."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) / 1024
