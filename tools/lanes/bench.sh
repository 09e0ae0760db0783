#!/usr/bin/env bash
# Measure speed beside the peers, and print each ratio beside its target
#
# Usage: ./dev bench [SECTION...] [--rows REGEX] [--rounds N]
# A section is a file tests/bench/bench_SECTION.py; with none named, all of them run. --rows keeps
# the work whose name matches. Run it on an otherwise idle machine.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_tests
need_packages time
need_llm_compressor
need_peers
need_llama_source
need_go
python tests/bench/run.py "$@"
