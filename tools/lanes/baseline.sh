#!/usr/bin/env bash
# Record proto/ as the API that ./dev lint keeps from breaking
source "$(dirname "$0")/../lib.sh"

need_test_venv
buf build proto --exclude-source-info --output proto/baseline.binpb
