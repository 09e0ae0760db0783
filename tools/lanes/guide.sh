#!/usr/bin/env bash
# Embed real texts, and compare encodings by size and recall
#
# Usage: ./dev guide [--texts FILE] [--plot FILE.png]
# Installs PyTorch and sentence-transformers (several GB), and downloads two small models.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_programs
need_peers
cd "$CALLER_DIR"
PATH=$QUANTWIRE_BIN_DIR:$PATH python "$ROOT/client/python/examples/recall.py" "$@"
