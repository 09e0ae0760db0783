# shellcheck shell=bash
# Chooses the files and the tools that the lint and format lanes share.

# Layout differs between releases of clang-format, and Debian and Ubuntu all carry this one.
CLANG_FORMAT=clang-format-19

# The newest that apt knows: release 22 skips system headers, where older ones spend most of their
# time.
clang_tidy_name() {
  have apt-get || { echo clang-tidy && return; }
  need_apt_lists
  apt-cache pkgnames clang-tidy- | grep -E -- '-(1[89]|2[0-2])$' | sort -V | tail -n 1
}

# choose_files [PATH...]: sets FILES to the hand-written files at or under those paths.
choose_files() {
  local path paths=()
  for path; do
    paths+=("$(cd "$CALLER_DIR" && realpath -e --relative-to="$ROOT" -- "$path")")
  done
  mapfile -t FILES < <(
    find "${paths[@]:-.}" \( -path ./build -o -path ./.tools -o -name '.?*' -type d ! -name .ci \) \
      -prune -o -type f -print | sed 's|^\./||' | grep -Ev '(_pb2(_grpc)?\.pyi?|\.pb\.go)$' | sort
  )
}

# on_files REGEX COMMAND...: runs the command on the chosen files that match, if there are any.
on_files() {
  local matching
  mapfile -t matching < <(printf '%s\n' "${FILES[@]}" | grep -E "$1")
  ((${#matching[@]} == 0)) || "${@:2}" "${matching[@]}"
}

clang_format() {
  need_packages $CLANG_FORMAT
  $CLANG_FORMAT "$@"
}

go_format() {
  need_go
  gofmt "$@"
}
