#!/usr/bin/env bash
# Run the quick tests on current gRPC, Protobuf, Abseil and oneTBB, from conda-forge
#
# The image and the wheel are built on these. Needs micromamba, mamba or conda.
source "$(dirname "$0")/../lib.sh"
source tools/lib/current.sh
source tools/lib/suite.sh

step "Build" build_current all
test_build build/current
