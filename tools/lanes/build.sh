#!/usr/bin/env bash
# Build quantwire-server and quantwire in build/bin, and Python's engine in build/python
source "$(dirname "$0")/../lib.sh"

build_programs
