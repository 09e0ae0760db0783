#!/usr/bin/env bash
# Usage: isolate.sh FOLDER
# Gives the C++ library of an unpacked wheel symbols of its own. Python's process also holds the
# system's, and the loader would merge parts of the two: streams in either could then crash.
set -euo pipefail
names=$(mktemp)
trap 'rm "$names"' EXIT

# Those of type A name the symbols' versions.
nm --dynamic --defined-only --without-symbol-versions "$1"/quantwire.libs/libstdc++* |
  awk '$2 != "A" { print $3, "quantwire_" $3 }' | sort -u >"$names"
for file in "$1"/quantwire.libs/* "$1"/quantwire/{bin/*,_engine.*.so}; do
  patchelf --rename-dynamic-symbols "$names" "$file"
done
