#!/usr/bin/env bash
# Measure speed beside the peers, and print each ratio beside its target
#
# Usage: ./dev bench [SECTION...] [--rows REGEX] [--rounds N]
# A section is a file tests/bench/bench_SECTION.py; with none named, all of them run. --rows keeps
# the work whose name matches. Run it on an otherwise idle machine.
#
# `./dev bench limits --rows ^blocks` runs one group of kernel rows in seconds: that section alone
# builds only the kernels, and installs no peer. $QUANTWIRE_ISA lists the instruction sets of the
# kernels' rows, which by default are AVX-512, AVX2 or NEON, as far as the processor has them.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

if [[ ${1:-} == limits && ${2:---} == --* ]]; then
  build_tests kernel_bench
  need_test_venv
  exec python tests/bench/run.py "$@"
fi

build_tests
need_packages time
need_llm_compressor
need_peers
need_llama_source
need_go
python tests/bench/run.py "$@"
