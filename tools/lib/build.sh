# shellcheck shell=bash
# Builds the C++ code against Debian's libraries.

export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

LIBRARY_PACKAGES=(libabsl-dev libcli11-dev libevent-dev libgrpc++-dev libprotobuf-dev
  libspdlog-dev libssl-dev libtbb-dev nlohmann-json3-dev prometheus-cpp-dev)
NANOBIND='nanobind>=2.4,<4'

need_build_packages() {
  need_packages g++ cmake ninja-build pkg-config protobuf-compiler protobuf-compiler-grpc \
    "${LIBRARY_PACKAGES[@]}" "$@"
}

need_test_packages() { need_build_packages libgtest-dev libgmock-dev; }

# configure FOLDER CMAKE_ARGUMENT...: shows only warnings and errors.
configure() { cmake -S . -B "$1" --log-level=WARNING "${@:2}" >/dev/null; }

# need_nanobind: sets WITH_ENGINE to the CMake arguments that add Python's embedded engine. Every
# environment of the lanes comes from the same python3, so they can all load it.
need_nanobind() {
  local venv=$TOOLS_DIR/venv-nanobind
  need_packages python3-dev
  once "$venv" "$NANOBIND" fill_venv "$venv" "$NANOBIND"
  WITH_ENGINE=(-DQUANTWIRE_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python")
}

# build_programs: build/bin/quantwire-server, build/bin/quantwire and the engine in build/python.
build_programs() {
  need_build_packages
  need_nanobind
  configure build "${WITH_ENGINE[@]}"
  cmake --build build --target quantwire-server quantwire quantwire_python
}

# need_plain_engine: has Python load the engine of build/, whichever programs it is tested with.
need_plain_engine() {
  build_programs
  export QUANTWIRE_ENGINE_DIR=$ROOT/build/python/quantwire
}

configure_tests() {
  need_test_packages
  need_nanobind
  configure build -DQUANTWIRE_TESTS=ON "${WITH_ENGINE[@]}"
}

# build_tests [TARGET...]: the programs, tests and benchmarks in build/, or just those targets.
build_tests() {
  configure_tests
  cmake --build build --target "${@:-all}"
}
