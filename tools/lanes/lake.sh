#!/usr/bin/env bash
# Test the Arrow extra with an object store, Polars, pandas, DuckDB, FAISS and SciPy
#
# Usage: ./dev lake [PYTEST_ARGUMENT...]
# Installs those. The store is moto's imitation of S3, on loopback.
source "$(dirname "$0")/../lib.sh"

build_programs
need_venv lake -r tools/requirements/lake.txt
step "Data lake tests" pytest -q tests/lake "$@"
