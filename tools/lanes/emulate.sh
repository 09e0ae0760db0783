#!/usr/bin/env bash
# Run the kernel tests on other processors, under qemu
#
# Usage: ./dev emulate [neon] [Nehalem] [Haswell]
# neon is a cross build for AArch64. Nehalem has no AVX and Haswell no AVX-512, so an instruction
# that leaked out of its own kernels stops the test. Emulation shows results, never speed.
source "$(dirname "$0")/../lib.sh"
source tools/lib/arm64.sh

if [[ $(uname -m) != x86_64 ]]; then
  say "Skipped: this lane starts from an x86-64 build"
  exit
fi

(($#)) || set -- neon Nehalem Haswell
for processor; do
  if [[ $processor == neon ]]; then
    configure_arm64 build/arm64-kernels kernels \
      'libabsl-dev libtbb-dev libgtest-dev libgmock-dev nlohmann-json3-dev' \
      -DQUANTWIRE_SERVICE=OFF -DQUANTWIRE_TESTS=ON
    cmake --build build/arm64-kernels --target kernel_tests
    step "Kernel tests on AArch64" \
      qemu-aarch64 -L "$ARM64_ROOT" build/arm64-kernels/bin/kernel_tests --gtest_brief=1
  else
    need_packages qemu-user
    build_tests kernel_tests
    step "Kernel tests on $processor" \
      qemu-x86_64 -cpu "$processor,check=off" build/bin/kernel_tests --gtest_brief=1
  fi
done
