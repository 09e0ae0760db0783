#!/usr/bin/env bash
# Compare each profile and format, byte for byte, with the real runtime
#
# Usage: ./dev peers [PYTEST_ARGUMENT...]
# Installs ONNX Runtime, PyTorch, LiteRT with XNNPACK, ncnn, gguf, llama.cpp, bitsandbytes, torchao,
# FAISS and sentence-transformers (several GB), and downloads sentence-transformers/all-MiniLM-L6-v2
# along with mixedbread-ai/mxbai-embed-xsmall-v1 and timm/resnet18.a1_in1k.
# With arguments, only the comparisons that they choose in the main environment are run.
source "$(dirname "$0")/../lib.sh"
source tools/lib/peers.sh

build_programs
need_peers
step "Comparisons" pytest -q tests/peers "$@"
(($# == 0)) || exit 0

need_venv older-torch -r tools/requirements/older_torch.txt
step "Comparisons with an older PyTorch" pytest -q tests/peers/test_pytorch.py -k eager_mode
