"""Fixtures that run real servers, shared by every pytest suite.

    def test_something(start_server):
        server = start_server("--threads=1")
        stub = QuantizerStub(grpc.insecure_channel(server.address))

The programs are taken from $QUANTWIRE_BIN_DIR, by default build/bin, and the embedded engine from
the same build unless $QUANTWIRE_ENGINE_DIR says otherwise.
"""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BIN_DIR = Path(os.environ.get("QUANTWIRE_BIN_DIR", ROOT / "build" / "bin")).resolve()
os.environ.setdefault("QUANTWIRE_ENGINE_DIR", str(BIN_DIR.parent / "python" / "quantwire"))


class Server:
    """A quantwire-server on a free loopback port and a Unix socket, unless its flags say otherwise.

    `address` is the TCP address, `unix_address` the "unix:PATH" one, `http` the HTTP address and
    `log` the lines of standard error so far.
    """

    def __init__(self, *flags, env=None, bin_dir=BIN_DIR):
        # pytest's tmp_path can be longer than a socket's path may be.
        self._folder = tempfile.TemporaryDirectory(prefix="qw-")
        defaults = {
            "--listen": f"127.0.0.1:0,unix:{self._folder.name}/server.sock",
            "--http-listen": "127.0.0.1:0",
        }
        given = {flag.partition("=")[0] for flag in flags}
        flags = [*flags, *(f"{k}={v}" for k, v in defaults.items() if k not in given)]
        self.process = subprocess.Popen(
            [bin_dir / "quantwire-server", "--exit-with-stdin", *flags],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={**os.environ, **(env or {})},
        )
        self.log = []
        self._listening = None
        self._started = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._started.wait(60)
        if self._listening is None:
            self.stop()
            raise RuntimeError("the server did not start:\n" + "".join(self.log))
        self.addresses = self._listening["addresses"]
        self.address = next((a for a in self.addresses if not a.startswith("unix:")), None)
        self.unix_address = next((a for a in self.addresses if a.startswith("unix:")), None)
        self.http = self._listening.get("http")

    def _read_log(self):
        for line in self.process.stderr:
            self.log.append(line)
            if self._listening is None and '"listening"' in line:
                self._listening = json.loads(line)
                self._started.set()
        self._started.set()

    def stop(self):
        """Ends the server if it still runs, and returns its exit code."""
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._reader.join()
        self.process.stdin.close()
        self.process.stderr.close()
        self._folder.cleanup()
        return self.process.returncode


@contextlib.contextmanager
def _servers():
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            server = Server(*flags, **options)
            stack.callback(_stop_and_check, server)
            return server

        yield start


def _stop_and_check(server):
    server.stop()
    log = "".join(server.log)
    assert "Sanitizer" not in log, log
    assert "runtime error:" not in log, log


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def bin_dir():
    """The folder of quantwire-server and quantwire."""
    return BIN_DIR


@pytest.fixture
def start_server():
    """`start_server("--flag=value", ..., env={})` gives a Server that ends with the test."""
    with _servers() as start:
        yield start


@pytest.fixture(scope="module")
def start_module_server():
    """As `start_server`, for module-scoped fixtures."""
    with _servers() as start:
        yield start


@pytest.fixture(scope="session")
def server():
    """One server with default flags, for tests that leave it as they found it."""
    with _servers() as start:
        yield start()
