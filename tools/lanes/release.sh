#!/usr/bin/env bash
# Test each client against the last release's server, alone and beside a new one
#
# Usage: ./dev release [PYTEST_ARGUMENT...]
# Builds that server from the git history into build/release, unless QUANTWIRE_RELEASE_BIN_DIR has it.
source "$(dirname "$0")/../lib.sh"
source tools/lib/suite.sh

RELEASE=c0583fe

build_release() {
  local folder=build/release/$RELEASE
  git cat-file -e "$RELEASE^{commit}" || die "the history lacks $RELEASE; run git fetch --unshallow"
  mkdir -p "$folder"
  git archive "$RELEASE" | tar -x -C "$folder"
  cmake -S "$folder" -B "$folder/build" --log-level=WARNING >/dev/null
  cmake --build "$folder/build" --target quantwire-server
}

step "Build" build_tests quantwire-server conformance_driver
if [[ -z ${QUANTWIRE_RELEASE_BIN_DIR:-} ]]; then
  step "Build the release" build_release
  export QUANTWIRE_RELEASE_BIN_DIR=$ROOT/build/release/$RELEASE/build/bin
fi
step "Cases" test_python -m slow tests/conformance "$@"
