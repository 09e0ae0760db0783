#!/usr/bin/env bash
# Run the quick tests on current gRPC, Protobuf, Abseil and oneTBB, from conda-forge
#
# The image and the wheel are built on these. Needs micromamba, mamba or conda.
source "$(dirname "$0")/../lib.sh"
source tools/lib/current.sh
source tools/lib/suite.sh

step "Build" build_current all
# The engine needs that set's C++ library, but numpy would load the system's first. The wheel has
# its own, under another name.
LD_PRELOAD=$TOOLS_DIR/conda-current/lib/libstdc++.so.6 test_build build/current
