# shellcheck shell=bash
# Builds the C++ code against Debian's libraries.

export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

need_build_packages() {
  need_packages g++ cmake ninja-build pkg-config libabsl-dev libtbb-dev libgrpc++-dev \
    libprotobuf-dev protobuf-compiler protobuf-compiler-grpc libssl-dev libcli11-dev \
    nlohmann-json3-dev libspdlog-dev prometheus-cpp-dev libcpp-httplib-dev "$@"
}

# configure FOLDER CMAKE_ARGUMENT...: shows only warnings and errors.
configure() { cmake -S . -B "$1" --log-level=WARNING "${@:2}" >/dev/null; }

# build_programs: build/bin/quantwire-server and build/bin/quantwire.
build_programs() {
  need_build_packages
  configure build
  cmake --build build --target quantwire-server quantwire
}

configure_tests() {
  need_build_packages libgtest-dev libgmock-dev libbenchmark-dev
  configure build -DQUANTWIRE_TESTS=ON
}

# build_tests [TARGET...]: the programs, tests and benchmarks in build/, or just those targets.
build_tests() {
  configure_tests
  cmake --build build --target "${@:-all}"
}
