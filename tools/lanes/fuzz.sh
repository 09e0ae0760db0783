#!/usr/bin/env bash
# Fuzz the server's requests and the file readers with libFuzzer, under the sanitizers
#
# Usage: ./dev fuzz [SECONDS] [NAME...]
# Runs each fuzzer of tests/fuzz/CMakeLists.txt, or those named, for 600 seconds unless told
# otherwise. What they learn stays in build/fuzz/corpus for the next run. A finding fails the lane
# and leaves its input in build/fuzz: give that file to build/address/bin/NAME to see it again.
source "$(dirname "$0")/../lib.sh"
source tools/lib/address.sh

seconds=600
if [[ ${1:-} =~ ^[0-9]+$ ]]; then seconds=$1 && shift; fi

step Build build_address "${@:-fuzzers}"

(($#)) || set -- build/address/bin/fuzz_*
for name in "${@##*/}"; do
  corpus=("build/fuzz/corpus/$name")
  mkdir -p "${corpus[0]}"
  [[ ! -d tests/fuzz/seeds/$name ]] || corpus+=("tests/fuzz/seeds/$name")
  step "$name" "build/address/bin/$name" -max_total_time="$seconds" -timeout=60 -malloc_limit_mb=512 \
    -verbosity=0 -close_fd_mask=2 -print_final_stats=1 \
    -artifact_prefix="build/fuzz/$name-" "${corpus[@]}"
done
