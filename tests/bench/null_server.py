"""Runs the gRPC service that computes nothing; cpp_client/null_server.cc says what it answers."""

import contextlib
import subprocess

from harness import BIN_DIR


@contextlib.contextmanager
def null_server(listen="127.0.0.1:0"):
    """Gives the address of a quantwire-null-server that ends with the block."""
    command = [BIN_DIR / "quantwire-null-server", f"--listen={listen}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as p:
        if not (address := p.stdout.readline().strip()):
            raise RuntimeError(f"the null server did not start on {listen}")
        yield address
