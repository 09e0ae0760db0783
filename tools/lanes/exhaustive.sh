#!/usr/bin/env bash
# Send all 2^32 floats through each rounding rule and cast (slow)
#
# Usage: ./dev exhaustive [WORD...]
# Words choose the checks by name, such as ra8, float16 or division. Each runs on every instruction
# set of this CPU.
source "$(dirname "$0")/../lib.sh"

build_tests kernel_exhaustive
step "All floats" build/bin/kernel_exhaustive "$@"
