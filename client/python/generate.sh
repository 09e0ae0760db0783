#!/usr/bin/env bash
# Regenerates the stubs in src/quantwire/v1 from proto/, and copies the kernels' aliases.json.
#
# Needs Debian's or Ubuntu's protobuf-compiler and protobuf-compiler-grpc: the stubs of a newer
# protoc refuse to load on any Protobuf runtime older than itself.
set -euo pipefail
cd "$(dirname "$0")/../../proto"

if [[ $(protoc --version) != "libprotoc 3.21."* ]]; then
  echo "generate.sh needs protoc 3.21, but found $(protoc --version)" >&2
  exit 1
fi
out=../client/python/src
protoc -I. --python_out=$out --pyi_out=$out quantwire/v1/*.proto
protoc -I. --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" --grpc_out=$out \
  quantwire/v1/quantizer.proto
cp ../kernels/aliases.json $out/quantwire
