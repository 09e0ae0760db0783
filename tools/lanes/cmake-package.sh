#!/usr/bin/env bash
# Check `cmake --install` and find_package(quantwire) from outside the checkout
#
# It installs to a temporary folder, then builds and runs the program of docs/cpp.md and one on the
# kernels alone.
source "$(dirname "$0")/../lib.sh"

build_programs
need_test_venv
pytest -q -m slow tests/cpp/test_cpp_install.py
