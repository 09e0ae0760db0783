# shellcheck shell=bash
# What every lane starts with:   source "$(dirname "$0")/../lib.sh"
# It stops at the first failure, moves to the top of the checkout, and loads tools/lib/.
set -euo pipefail
shopt -s inherit_errexit

export CALLER_DIR=$PWD
ROOT=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/..")
# Downloaded tools and virtual environments. Several checkouts can share one such folder.
TOOLS_DIR=$(readlink -m "${QUANTWIRE_TOOLS_DIR:-$ROOT/.tools}")
QUANTWIRE_BIN_DIR=$(readlink -m "${QUANTWIRE_BIN_DIR:-$ROOT/build/bin}")
export QUANTWIRE_TOOLS_DIR=$TOOLS_DIR QUANTWIRE_BIN_DIR
mkdir -p "$TOOLS_DIR"
cd "$ROOT"

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# step TITLE COMMAND...: runs the command between a title and the time it took.
step() {
  local began=$SECONDS
  say "$1"
  "${@:2}"
  say "$1: done in $((SECONDS - began)) s"
}

source tools/lib/install.sh
source tools/lib/build.sh
