# shellcheck shell=bash
# The quick tests, against any build. The Python and Go ones run the programs in QUANTWIRE_BIN_DIR.

# test_cpp BUILD_FOLDER
test_cpp() { ctest --test-dir "$1" --output-on-failure --no-tests=error --timeout 900; }

# test_python [PYTEST_ARGUMENT...]
test_python() {
  need_test_venv
  need_grpcurl
  pytest -q "$@"
}

test_go() {
  need_go
  # Go's cache of results cannot see that the server has changed.
  go -C client/go test -count=1 ./...
}
