#!/usr/bin/env bash
# Gathers the licences of all that some programs take from a conda prefix.
#
# Usage: notices.sh CONDA_PREFIX OUT_FOLDER PROGRAM..., with that prefix's programs on the PATH.
set -euo pipefail
prefix=$(readlink -f "$1") out=$2

mkdir -p "$out/quantwire"
cp "$(dirname "$0")/../LICENSE" "$out/quantwire"
libraries=$(ldd "${@:3}" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print "lib/" $1 }')

# The packages that gave a library, and those that are compiled in from headers.
jq --raw-output --arg libraries "$libraries" '
  select(any(.files[]; IN($libraries | split("\n")[])) or (.name | IN("cli11", "nlohmann_json")))
  | [.name, .version, .license, .extracted_package_dir] | @tsv' "$prefix"/conda-meta/*.json |
  while IFS=$'\t' read -r name version license package; do
    echo "$name $version: $license" >>"$out/BUNDLED.txt"
    for notices in "$package"/{info,share}/licenses; do
      [[ ! -d $notices ]] || cp -rT --dereference "$notices" "$out/$name"
    done
  done
