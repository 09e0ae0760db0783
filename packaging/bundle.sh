#!/usr/bin/env bash
# Gathers the two programs into a folder that runs anywhere with glibc: bin/, lib/ and licenses/.
#
# Usage: bundle.sh CONDA_PREFIX BIN_FOLDER OUT_FOLDER, with that prefix's programs on the PATH.
set -euo pipefail
prefix=$(readlink -f "$1") programs=("$2"/{quantwire-server,quantwire}) out=$3

mkdir -p "$out"/{bin,lib,licenses/quantwire}
cp "${programs[@]}" "$out/bin"
cp "$(dirname "$0")/../LICENSE" "$out/licenses/quantwire"
ldd "${programs[@]}" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' | sort -u |
  xargs -d '\n' cp --dereference --target-directory "$out/lib"

strip --strip-unneeded "$out"/{bin,lib}/*
# An RPATH, unlike a RUNPATH, wins over the user's LD_LIBRARY_PATH.
# shellcheck disable=SC2016 # The loader expands $ORIGIN.
patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$out"/{bin,lib}/*

# The notices of each package that gave a library, and of those that are compiled in from headers.
jq --raw-output --arg libraries "$(cd "$out" && printf '%s\n' lib/*)" '
  select(any(.files[]; IN($libraries | split("\n")[])) or (.name | IN("cli11", "nlohmann_json")))
  | [.name, .version, .license, .extracted_package_dir] | @tsv' "$prefix"/conda-meta/*.json |
  while IFS=$'\t' read -r name version license package; do
    echo "$name $version: $license" >>"$out/licenses/BUNDLED.txt"
    for notices in "$package"/{info,share}/licenses; do
      [[ ! -d $notices ]] || cp -rT --dereference "$notices" "$out/licenses/$name"
    done
  done
