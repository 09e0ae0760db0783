#!/usr/bin/env bash
# Writes quantwirev1/ from the .proto files. With --check, only fails if it is out of date.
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
  cp -r "$out/quantwirev1" .
# Each file names the version of protoc, which differs between distributions.
elif ! diff -ru -I '^//.*protoc  *v[0-9]' quantwirev1 "$out/quantwirev1"; then
  echo "client/go/quantwirev1 is out of date: run client/go/generate.sh" >&2
  exit 1
fi
