# shellcheck shell=bash
# Builds in build/current against the second set of dependencies, conda-forge's current releases.

# Runs a command with that set's compiler and tools first on the PATH.
with_current() (
  mapfile -t specs < <(grep -Ev '^(#|$)' packaging/dependencies.txt)
  need_conda current "${specs[@]}" gmock gtest
  # Debian's Python.h includes a file from this folder, which conda-forge's compiler does not search.
  local headers=$ROOT/build/python-headers
  mkdir -p "$headers"
  ln -sf "/usr/include/$(uname -m)-linux-gnu" "$headers"
  export CXXFLAGS="${CXXFLAGS:-} -idirafter '$headers'"
  "$@"
)

# build_current TARGET...
build_current() {
  need_nanobind
  with_current configure build/current -DCMAKE_PREFIX_PATH="$TOOLS_DIR/conda-current" \
    -DQUANTWIRE_TESTS=ON "${WITH_ENGINE[@]}"
  with_current cmake --build build/current --target "$@"
}
