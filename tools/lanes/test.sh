#!/usr/bin/env bash
# Build, lint and run every quick test
#
# Usage: ./dev test [build] [cpp] [python] [go] [emulate] [lint]
# With no argument, all of these in that order. python and go use the programs as last built.
source "$(dirname "$0")/../lib.sh"
source tools/lib/suite.sh

(($#)) || set -- build cpp python go emulate lint
for part; do
  case $part in
    build) step "Build" build_tests ;;
    cpp) step "C++ tests" test_cpp build ;;
    python) step "Python tests" test_python ;;
    go) step "Go tests" test_go ;;
    emulate) step "Other processors" ./dev emulate ;;
    lint) step "Lint" ./dev lint ;;
    *) die "there is no part called \"$part\"; see ./dev test --help" ;;
  esac
done
say "Passed in $SECONDS s: $*"
