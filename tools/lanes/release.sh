#!/usr/bin/env bash
# Test today's clients on the last release's server, and that release's programs on today's code
#
# Usage: ./dev release [PYTEST_ARGUMENT...]
# Unpacks the release from the git history into build/release, and builds its server there.
source "$(dirname "$0")/../lib.sh"
source tools/lib/suite.sh

RELEASE=c0583fe
export QUANTWIRE_RELEASE_DIR=$ROOT/build/release/$RELEASE

build_release() {
  local folder=$QUANTWIRE_RELEASE_DIR
  git cat-file -e "$RELEASE^{commit}" || die "the history lacks $RELEASE; run git fetch --unshallow"
  mkdir -p "$folder"
  git archive "$RELEASE" | tar -x -C "$folder"
  cmake -S "$folder" -B "$folder/build" --log-level=WARNING >/dev/null
  cmake --build "$folder/build" --target quantwire-server
}

step "Build" build_tests
step "Build the release" build_release
step "Tests" test_python -m slow tests/conformance tests/release "$@"
