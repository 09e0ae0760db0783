#!/usr/bin/env bash
# Run the tests under the sanitizers
#
# Usage: ./dev sanitize [address] [engine] [thread]
# address: every quick test, under AddressSanitizer, LeakSanitizer and UndefinedBehaviorSanitizer.
# engine: the tests of Python's embedded engine, under the first and the last of those.
# thread: the kernel and stream tests, under ThreadSanitizer.
# A report from any process fails the lane, whatever its test made of it.
source "$(dirname "$0")/../lib.sh"
source tools/lib/address.sh
source tools/lib/private_apt.sh
source tools/lib/suite.sh

# ThreadSanitizer sees no synchronization in code built without it, so oneTBB's scheduler and
# Abseil's mutex, which gRPC also uses, are built again from the distribution's sources.
build_thread_libraries() {
  local work=$1/work flags=(-DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=ON -DCMAKE_CXX_STANDARD=17
    '-DCMAKE_CXX_FLAGS=-O1 -g1 -w -DNDEBUG -fsanitize=thread')
  need_packages dpkg-dev
  say "Building oneTBB and Abseil for ThreadSanitizer, into $1"
  rm -rf "$1"
  mkdir -p "$work"
  write_sources deb-src "$work"
  (cd "$work" && private_apt "$work" "$(dpkg --print-architecture)" source libtbb-dev libabsl-dev)
  cmake -S "$work"/onetbb-*/ -B "$work/tbb" "${flags[@]}" -DTBB_TEST=OFF -DTBB_STRICT=OFF \
    -DTBB_ENABLE_IPO=OFF
  cmake --build "$work/tbb" --target tbb
  cmake -S "$work"/abseil-*/ -B "$work/absl" "${flags[@]}"
  cmake --build "$work/absl" --target synchronization
  find "$work" -name 'lib*.so*' -exec cp --no-dereference --target-directory "$1" {} +
  rm -rf "$work"
}

# Python gets the plain engine here, since it can load the other only as engine() has it.
address() {
  build_address all
  need_plain_engine
  export ASAN_OPTIONS=log_path=$reports/address
  export LSAN_OPTIONS=suppressions=$ROOT/tools/leak_suppressions.txt:print_suppressions=0
  export UBSAN_OPTIONS=log_path=$reports/undefined:print_stacktrace=1
  test_build build/address
}

# Python is not built with the sanitizer, so its runtime is loaded first, which the programs would
# refuse; these tests start none. Python does not free all that it holds when it exits.
engine() {
  build_address quantwire_python
  need_test_venv
  export ASAN_OPTIONS=log_path=$reports/engine:detect_leaks=0
  export UBSAN_OPTIONS=log_path=$reports/undefined:print_stacktrace=1
  export QUANTWIRE_ENGINE_DIR=$ROOT/build/address/python/quantwire PYTHONMALLOC=malloc
  LD_PRELOAD="$(clang++-19 -print-file-name="libclang_rt.asan-$(uname -m).so") libstdc++.so.6" \
    pytest -q tests/python -k embedded
}

thread() {
  local libraries=$TOOLS_DIR/thread-libraries
  need_test_packages
  configure build/thread -DQUANTWIRE_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
    -DCMAKE_CXX_FLAGS_SANITIZE="-Og -g1 -DNDEBUG -fno-omit-frame-pointer -fsanitize=thread"
  cmake --build build/thread --target kernel_tests quantwire-server
  once "$libraries" "$(dpkg-query -W libtbb-dev libabsl-dev)" build_thread_libraries "$libraries"
  export LD_LIBRARY_PATH=$libraries QUANTWIRE_BIN_DIR=$ROOT/build/thread/bin
  export TSAN_OPTIONS=log_path=$reports/thread:suppressions=$ROOT/tools/thread_suppressions.txt
  "$QUANTWIRE_BIN_DIR/kernel_tests" --gtest_brief=1
  test_python tests/server
}

reports=$ROOT/build/sanitizer-reports
rm -rf "$reports"
mkdir -p "$reports"
trap 'find "$reports" -type f -exec cat {} +' EXIT

(($#)) || set -- address engine thread
for part; do
  [[ $part =~ ^(address|engine|thread)$ ]] || die "\"$part\" is not address, engine or thread"
  (step "Sanitizers: $part" "$part")
done
[[ -z $(ls "$reports") ]] || die "the sanitizers wrote the reports below"
