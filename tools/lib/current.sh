# shellcheck shell=bash
# Builds in build/current against the second set of dependencies, conda-forge's current releases.

# Runs a command with that set's compiler and tools first on the PATH.
with_current() (
  mapfile -t specs < <(grep -Ev '^(#|$)' packaging/dependencies.txt)
  need_conda current "${specs[@]}" gmock gtest
  "$@"
)

# build_current TARGET...
build_current() {
  with_current configure build/current -DCMAKE_PREFIX_PATH="$TOOLS_DIR/conda-current" \
    -DQUANTWIRE_TESTS=ON
  with_current cmake --build build/current --target "$@"
}
