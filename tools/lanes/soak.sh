#!/usr/bin/env bash
# Keep a server under a mixed load for ten minutes, and check its results and its memory
#
# Usage: ./dev soak [MINUTES]
# The server's slow fault tests come first, such as a message of 1 GiB.
source "$(dirname "$0")/../lib.sh"

build_programs
need_test_venv
step "Slow faults" pytest -q -m slow tests/server
python tests/bench/soak.py "$@"
