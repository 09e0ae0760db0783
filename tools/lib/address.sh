# shellcheck shell=bash
# One build, in build/address, for the tests under AddressSanitizer and for the fuzzers.

# build_address TARGET...
build_address() {
  need_test_packages
  need_packages clang-19 libclang-rt-19-dev llvm-19
  need_nanobind
  # The distribution's libraries were built before Clang 18 changed the names of templates.
  configure build/address -DQUANTWIRE_TESTS=ON -DCMAKE_CXX_COMPILER=clang++-19 \
    "${WITH_ENGINE[@]}" \
    -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_CXX_FLAGS_FUZZ="-O1 -g1 -DNDEBUG -fclang-abi-compat=17 \
-fno-sanitize-recover=all -fsanitize=fuzzer-no-link,address,undefined"
  cmake --build build/address --target "$@"
}
