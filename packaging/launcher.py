"""Stands on the PATH for the program of the same name inside the quantwire package.

It lies beside that package and not in it, which saves the time that numpy and gRPC take to load.
"""

import os
import signal
import sys


def main() -> None:
    name = os.path.basename(sys.argv[0])
    program = os.path.join(os.path.dirname(__file__), "quantwire", "bin", name)
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
