#!/usr/bin/env bash
# Build the image quantwire:dev, start it, convert a tensor, and read health and metrics
#
# Uses Docker if its engine answers, with the Dockerfile's base images. Otherwise it uses buildah,
# as root, on base images that it makes with debootstrap and the micromamba on the PATH.
source "$(dirname "$0")/../lib.sh"

image=quantwire:dev
size_limit_mb=150
scratch=$(mktemp -d)

# Each engine gives: ENGINE_build, ENGINE_size (bytes), ENGINE_start (sets grpc and http to the
# server's addresses), ENGINE_health (runs the image's HEALTHCHECK), ENGINE_read (prints a
# file) and ENGINE_stop.
if docker info &>/dev/null; then engine=docker; else engine=buildah; fi
# shellcheck source=/dev/null
source "tools/lib/image_$engine.sh"
trap '"${engine}_stop" &>/dev/null || true; rm -rf "$scratch"' EXIT

need_packages curl
need_venv demo
step "Build $image with $engine" "${engine}_build" "$image"

size_mb=$(($("${engine}_size" "$image") / 1000000))
say "Unpacked size: $size_mb MB"
((size_mb < size_limit_mb)) || die "the image has passed $size_limit_mb MB"

say "Starting it with a read-only root"
grpc='' http=''
"${engine}_start" "$image"
fetch() { curl --fail --silent --show-error --noproxy '*' "${@:2}" "http://$http$1"; }
fetch /readyz --retry 20 --retry-delay 1 --retry-all-errors
fetch /livez
"${engine}_health" "$image"
roots=$("${engine}_read" /etc/ssl/certs/ca-certificates.crt | grep -c 'BEGIN CERTIFICATE')
say "It trusts $roots roots"
python tests/packages/main_job.py "$grpc"
fetch /metrics | grep -E '^quantwire_(build_info|elements_total)'
step "Stop on SIGTERM" "${engine}_stop"
