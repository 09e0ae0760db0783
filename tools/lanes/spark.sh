#!/usr/bin/env bash
# Test the Spark extra on real PySpark, in local mode
#
# Usage: ./dev spark [PYTEST_ARGUMENT...]
# Installs PySpark, and Java if there is none.
source "$(dirname "$0")/../lib.sh"

build_programs
have java || need_packages default-jre-headless
need_venv spark -e 'client/python[spark]' pytest pytest-timeout
step "Spark tests" pytest -q tests/spark "$@"
