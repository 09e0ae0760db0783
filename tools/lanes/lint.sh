#!/usr/bin/env bash
# Run the linters and check the formatting
#
# Usage: ./dev lint [FILE_OR_FOLDER...]
# Every linter runs even after one has failed. clang-tidy reads a header through the .cc files
# that include it.
source "$(dirname "$0")/../lib.sh"
source tools/lib/lint.sh

# Prints the translation unit of each file: the file itself, or the unity file that includes it.
translation_units() {
  local file units
  mapfile -t units < <(sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' build/compile_commands.json)
  for file; do
    printf '%s\n' "${units[@]}" | grep -Fx "$ROOT/$file" ||
      grep -slF "#include \"$ROOT/$file\"" "${units[@]}" ||
      say "$file is not part of this machine's build"
  done | sort -u
}

clang_tidy() {
  local tidy
  configure_tests
  tidy=$(clang_tidy_name)
  need_packages "$tidy"
  # Only the generated headers are needed, not a whole build.
  ninja -C build -t targets all | sed -n 's/^\([^/].*\.pb\.cc\): .*/\1/p' |
    xargs ninja -C build >/dev/null
  translation_units "$@" |
    xargs -d '\n' -r -n 1 -P "$CMAKE_BUILD_PARALLEL_LEVEL" "$tidy" -p build --quiet
}

go_lint() {
  need_go
  go_format -d "$@" | diff /dev/null -
  go -C client/go vet ./...
}

shell_lint() {
  need_packages shellcheck
  shellcheck "$@"
}

mypy_lint() { mypy; }

buf_lint() {
  buf lint proto
  buf breaking proto --against proto/baseline.binpb
}

failed=()
# check NAME REGEX COMMAND...
check() {
  # As part of an `if` or `||`, the subshell would carry on past a failure.
  set +e
  (set -e && on_files "$2" announce "$1" "${@:3}")
  local status=$?
  set -e
  ((status == 0)) || failed+=("$1")
}

announce() {
  say "$1"
  "${@:2}"
}

choose_files "$@"
need_test_venv
check clang-format '\.(cc|h)$' clang_format --dry-run --Werror
check ruff '\.py$' ruff check --quiet
check 'ruff format' '\.py$' ruff format --quiet --diff
check mypy '^client/python/.*\.py$' mypy_lint
check 'gofmt and go vet' '\.go$' go_lint
check 'buf lint and breaking' '\.proto$' buf_lint
check shellcheck '\.sh$|^dev$|^\.ci/run$' shell_lint
check clang-tidy '\.cc$' clang_tidy
((${#failed[@]} == 0)) || die "not clean: $(printf '[%s] ' "${failed[@]}")"
