#!/usr/bin/env bash
# Measure speed beside the peers: [SECTION...] [--rows REGEX] [--rounds N]
set -euo pipefail

exec python3 tests/bench/run.py "$@"
