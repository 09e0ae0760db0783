#!/usr/bin/env bash
# Build build/bin/quantwire-server and build/bin/quantwire
source "$(dirname "$0")/../lib.sh"

build_programs
