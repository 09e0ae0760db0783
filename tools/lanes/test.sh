#!/usr/bin/env bash
# Build, lint and run every quick test
#
# Usage: ./dev test [install] [tools] [build] [cpp] [python] [go] [emulate] [lint]
# With no argument, all of these: the tools download during the build, and emulate and lint use the
# processor time that the tests leave. install is the system's packages. python and go use the
# programs as last built.
source "$(dirname "$0")/../lib.sh"
source tools/lib/arm64.sh
source tools/lib/lint.sh
source tools/lib/suite.sh

# All that may ask for a password, so that nothing in the background does.
install_packages() {
  need_test_packages
  local more=(python3 python3-dev python3-venv ca-certificates shellcheck "$CLANG_FORMAT" "$(clang_tidy_name)")
  have go || more+=(golang-go)
  [[ $(uname -m) != x86_64 ]] || more+=("${ARM64_PACKAGES[@]}")
  need_packages "${more[@]}"
}

download_tools() {
  need_test_venv
  need_grpcurl
  need_go
  go -C client/go mod download
}

run_parts() {
  for part; do
    case $part in
      install) step "System packages" install_packages ;;
      tools) step "Tools" download_tools ;;
      build) step "Build" build_tests ;;
      cpp) step "C++ tests" test_cpp build ;;
      python) step "Python tests" test_python ;;
      go) step "Go tests" test_go ;;
      emulate) step "Other processors" ./dev emulate ;;
      lint) step "Lint" ./dev lint ;;
      *) die "there is no part called \"$part\"; see ./dev test --help" ;;
    esac
  done
}

# beside 'PART...' NICENESS PART...: runs the first parts in the background while the others run,
# and then shows what they print.
beside() {
  local log status=0
  log=$(mktemp)
  # A process group of their own, to end them all if a part in the foreground fails.
  set -m
  # shellcheck disable=SC2086 # The parts are words.
  nice -n "$2" ./dev test $1 </dev/null &>"$log" &
  set +m
  local background=$!
  # shellcheck disable=SC2064 # The variables are gone by then.
  trap "kill -- -$background 2>/dev/null || true; rm '$log'" EXIT
  run_parts "${@:3}"
  tail --lines +1 --follow --sleep-interval 0.2 --pid $background "$log"
  wait $background || status=$?
  trap - EXIT
  rm "$log"
  return $status
}

if (($#)); then
  run_parts "$@"
else
  run_parts install
  say "Installing the tests' Python packages, Go modules and grpcurl during the build"
  beside tools 0 build
  beside 'emulate lint' 19 cpp python go
  say "Passed in $SECONDS s"
fi
