#!/usr/bin/env bash
# Draw throughput against tensor size, embedded, for both lanes and for the peers
#
# Usage: ./dev plot [FILE.png]
# It writes docs/throughput.png by default, and prints the figures and the size below which a peer
# in process is quicker. Run it on an otherwise idle machine.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_programs
need_peers
cd "$CALLER_DIR"
PYTHONPATH=$PYTHONPATH:$ROOT/tests python "$ROOT/tests/bench/plot_throughput.py" "$@"
