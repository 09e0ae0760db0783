#!/usr/bin/env bash
# Install each package outside the checkout, and run the main job from it
#
# Usage: ./dev packages [PYTEST_ARGUMENT...]
# The packages are the wheel, the whole and the client alone from git (as last committed), the CMake
# package and the Go module. The wheel needs micromamba, mamba or conda.
source "$(dirname "$0")/../lib.sh"
source tools/lib/suite.sh

need_packages git
build_programs
./dev wheel
test_python -m slow tests/packages "$@"
