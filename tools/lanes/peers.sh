#!/usr/bin/env bash
# Compare each profile and format, byte for byte, with the real runtime
#
# Usage: ./dev peers [PYTEST_ARGUMENT...]
# Installs ONNX Runtime, PyTorch, LiteRT with XNNPACK, ncnn, gguf, llama.cpp, bitsandbytes and
# torchao (several GB), and downloads sentence-transformers/all-MiniLM-L6-v2 for its weights.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_programs
need_peers
step "Comparisons" pytest -q tests/peers "$@"
