#!/usr/bin/env bash
# Build, then send real data through a real server and show the result
#
# Usage: ./dev demo [FILE.npy]
# Without a file it uses the shipped sample of sentence embeddings.
source "$(dirname "$0")/../lib.sh"

need_venv demo
build_programs
cd "$CALLER_DIR"
PATH=$QUANTWIRE_BIN_DIR:$PATH python "$ROOT/client/python/examples/demo.py" "$@"
