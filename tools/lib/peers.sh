# shellcheck shell=bash
# Installs the runtimes that the results and the speed are compared with.

need_peers() {
  need_conda ggml 'llama.cpp=*=cpu*'
  export GGML_LIBRARY_DIR=$TOOLS_DIR/conda-ggml/lib
  need_venv peers -r tools/requirements/peers.txt
}

# It needs an older PyTorch than the others, so it has an environment of its own.
need_llm_compressor() {
  need_venv checkpoints -r tools/requirements/checkpoints.txt
  export LLM_COMPRESSOR_PYTHON=$TOOLS_DIR/venv-checkpoints/bin/python
}
