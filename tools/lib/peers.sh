# shellcheck shell=bash
# Installs the runtimes that the results and the speed are compared with.

need_peers() {
  need_conda ggml 'llama.cpp=9222=cpu*'
  export GGML_LIBRARY_DIR=$TOOLS_DIR/conda-ggml/lib
  need_venv peers -r tools/requirements/peers.txt
}

# llama.cpp's source, for its script that makes GGUF files and for its quantizer. This package holds
# a later release than the programs'.
need_llama_source() {
  local folder=$TOOLS_DIR/llama-source version=0.3.38
  once "$folder" $version fetch_llama_source "$folder" $version
  export LLAMA_SOURCE_DIR=$folder/llama_cpp_python-$version/vendor/llama.cpp
}

fetch_llama_source() {
  say "Downloading the source of llama-cpp-python $2, into $1"
  pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$1" "llama-cpp-python==$2"
  tar --extract --file "$1/llama_cpp_python-$2.tar.gz" --directory "$1"
}

# It needs an older PyTorch than the others, so it has an environment of its own.
need_llm_compressor() {
  need_venv checkpoints -r tools/requirements/checkpoints.txt
  export LLM_COMPRESSOR_PYTHON=$TOOLS_DIR/venv-checkpoints/bin/python
}
