#!/usr/bin/env bash
# Writes quantwirev1/ from the .proto files, and copies the kernels' aliases.json. With --check, only
# fails if they are out of date.
set -euo pipefail
cd "$(dirname "$0")"

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
module=$(go list -m)
protoc --proto_path=../../proto \
  --plugin=protoc-gen-go="$(go tool -n protoc-gen-go)" \
  --plugin=protoc-gen-go-grpc="$(go tool -n protoc-gen-go-grpc)" \
  --go_out="module=$module:$out" --go-grpc_out="module=$module:$out" \
  ../../proto/quantwire/v1/*.proto

if [[ ${1:-} != --check ]]; then
  rm -rf quantwirev1
  cp -r "$out/quantwirev1" ../../kernels/aliases.json .
# Each file names the version of protoc, which differs between distributions.
elif ! diff -ru -I '^//.*protoc  *v[0-9]' quantwirev1 "$out/quantwirev1" ||
  ! diff -u aliases.json ../../kernels/aliases.json; then
  echo "the generated files are out of date: run client/go/generate.sh" >&2
  exit 1
fi
