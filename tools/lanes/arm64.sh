#!/usr/bin/env bash
# Cross-build the server and the command for AArch64, and test them under qemu
#
# Usage: ./dev arm64 [PYTEST_ARGUMENT...]
# Runs the Python client's tests by default. Emulation shows results, never speed.
source "$(dirname "$0")/../lib.sh"
source tools/lib/arm64.sh
source tools/lib/suite.sh

# protoc and its plugin run on this machine, but gRPC's CMake package wants one in the sysroot too.
need_build_packages
configure_arm64 build/arm64 service "${LIBRARY_PACKAGES[*]} protobuf-compiler-grpc"
cmake --build build/arm64 --target quantwire-server quantwire

export QUANTWIRE_BIN_DIR=$ROOT/build/arm64/emulated
mkdir -p "$QUANTWIRE_BIN_DIR"
for program in quantwire-server quantwire; do
  printf '#!/bin/bash\nexec %q -L %q %q "$@"\n' "$(command -v qemu-aarch64)" \
    "$ARM64_ROOT" "$ROOT/build/arm64/bin/$program" >"$QUANTWIRE_BIN_DIR/$program"
  chmod +x "$QUANTWIRE_BIN_DIR/$program"
done
# This machine's Python cannot load an engine for AArch64. ./dev emulate tests its kernels.
need_plain_engine
test_python -k 'not embedded' "${@:-tests/python}"
