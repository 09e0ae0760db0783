# shellcheck shell=bash
# Installs the runtimes that the results and the speed are compared with.

need_peers() {
  need_conda ggml 'llama.cpp=*=cpu*'
  export GGML_LIBRARY_DIR=$TOOLS_DIR/conda-ggml/lib
  need_venv peers -r tools/requirements/peers.txt
}
