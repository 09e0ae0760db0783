#!/usr/bin/env bash
# Compare converted checkpoints with llm-compressor's, and run them in transformers
#
# Usage: ./dev checkpoints [PYTEST_ARGUMENT...]
# Installs llm-compressor with its own PyTorch (several GB), and downloads
# HuggingFaceTB/SmolLM2-135M-Instruct and sentence-transformers/all-MiniLM-L6-v2. Prints the
# former's perplexity before and after each scheme.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_programs
need_llm_compressor
step "Checkpoints" pytest -q tests/checkpoints "$@"
