# shellcheck shell=bash
# The quick tests, against any build. The Python and Go ones run the programs in QUANTWIRE_BIN_DIR.

# test_cpp BUILD_FOLDER
test_cpp() { ctest --test-dir "$1" --output-on-failure --no-tests=error --timeout 900; }

# test_python [PYTEST_ARGUMENT...]
test_python() {
  need_test_venv
  need_grpcurl
  need_go
  have strace || need_packages strace
  pytest -q "$@"
}

test_go() {
  need_go
  # Go's cache of results cannot see that the server has changed.
  go -C client/go test -count=1 ./...
}

# test_build BUILD_FOLDER [PYTEST_ARGUMENT...]: all three, on the programs of that build.
test_build() {
  export QUANTWIRE_BIN_DIR=$ROOT/$1/bin
  step "C++ tests" test_cpp "$1"
  step "Python tests" test_python "${@:2}"
  step "Go tests" test_go
}
