# shellcheck shell=bash
# Builds the C++ code against Debian's libraries.

export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

LIBRARY_PACKAGES=(libabsl-dev libcli11-dev libevent-dev libgrpc++-dev libprotobuf-dev
  libspdlog-dev libssl-dev libtbb-dev nlohmann-json3-dev prometheus-cpp-dev)

need_build_packages() {
  need_packages g++ cmake ninja-build pkg-config protobuf-compiler protobuf-compiler-grpc \
    "${LIBRARY_PACKAGES[@]}" "$@"
}

need_test_packages() { need_build_packages libgtest-dev libgmock-dev; }

# configure FOLDER CMAKE_ARGUMENT...: shows only warnings and errors.
configure() { cmake -S . -B "$1" --log-level=WARNING "${@:2}" >/dev/null; }

# build_programs: build/bin/quantwire-server and build/bin/quantwire.
build_programs() {
  need_build_packages
  configure build
  cmake --build build --target quantwire-server quantwire
}

configure_tests() {
  need_test_packages
  configure build -DQUANTWIRE_TESTS=ON
}

# build_tests [TARGET...]: the programs, tests and benchmarks in build/, or just those targets.
build_tests() {
  configure_tests
  cmake --build build --target "${@:-all}"
}
