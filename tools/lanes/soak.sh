#!/usr/bin/env bash
# Keep a server under a mixed load for ten minutes, and check its results and its memory
#
# Usage: ./dev soak [MINUTES]
source "$(dirname "$0")/../lib.sh"

build_programs
need_test_venv
python tests/bench/soak.py "$@"
