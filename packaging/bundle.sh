#!/usr/bin/env bash
# Gathers the two programs into a folder that runs anywhere with glibc: bin/, lib/ and licenses/.
#
# Usage: bundle.sh CONDA_PREFIX BIN_FOLDER OUT_FOLDER, with that prefix's programs on the PATH.
set -euo pipefail
prefix=$(readlink -f "$1") programs=("$2"/{quantwire-server,quantwire}) out=$3

mkdir -p "$out"/{bin,lib}
cp "${programs[@]}" "$out/bin"
"$(dirname "$0")/notices.sh" "$prefix" "$out/licenses" "${programs[@]}"
ldd "${programs[@]}" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' | sort -u |
  xargs -d '\n' cp --dereference --target-directory "$out/lib"

strip --strip-unneeded "$out"/{bin,lib}/*
# An RPATH, unlike a RUNPATH, wins over the user's LD_LIBRARY_PATH.
# shellcheck disable=SC2016 # The loader expands $ORIGIN.
patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$out"/{bin,lib}/*
