#!/usr/bin/env bash
# Compare GGUF files with llama-quantize's, byte for byte, on made-up and real models
#
# Usage: ./dev gguf [PYTEST_ARGUMENT...]
# Installs the peers and llama.cpp's source, and downloads openai-community/gpt2 and
# HuggingFaceTB/SmolLM2-135M-Instruct. With WRITE_DIGESTS=1, it records llama-quantize's results for
# the made-up models, with which ./dev test compares.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_programs
need_peers
need_llama_source
step "GGUF" pytest -q tests/gguf "$@"
