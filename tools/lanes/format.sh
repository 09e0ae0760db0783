#!/usr/bin/env bash
# Format the C++, Python and Go code in place
#
# Usage: ./dev format [FILE_OR_FOLDER...]
source "$(dirname "$0")/../lib.sh"
source tools/lib/lint.sh

choose_files "$@"
need_test_venv
on_files '\.(cc|h)$' clang_format -i
on_files '\.py$' ruff check --quiet --select I --fix-only
on_files '\.py$' ruff format --quiet
on_files '\.go$' go_format -w
