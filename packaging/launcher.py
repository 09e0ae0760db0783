#!python
"""Stands on the PATH for the program of the same name inside the quantwire package."""

import importlib.util
import os
import signal
import sys

# Finding the package without importing it saves the time that numpy and gRPC take to load.
spec = importlib.util.find_spec("quantwire")
if spec is None or spec.origin is None:
    sys.exit("The quantwire package is not installed for this Python.")
program = os.path.join(os.path.dirname(spec.origin), "bin", os.path.basename(sys.argv[0]))

# Python ignores these, and the program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(program, [program, *sys.argv[1:]])
