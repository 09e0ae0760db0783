# shellcheck shell=bash
# The image lane's steps, with Docker.

docker_build() { docker build --tag "$1" .; }

docker_size() { docker run --rm --user 0 --entrypoint du "$1" -sxb / | cut -f1; }

# shellcheck disable=SC2034 # The lane reads the addresses.
docker_start() {
  container=$(docker run --detach --read-only --cap-drop ALL \
    --publish 127.0.0.1::50051 --publish 127.0.0.1::50052 "$1")
  grpc=$(docker port "$container" 50051)
  http=$(docker port "$container" 50052)
}

docker_health() {
  local command
  mapfile -t command < <(docker inspect --format \
    '{{join (slice .Config.Healthcheck.Test 1) "\n"}}' "$1")
  docker exec "$container" "${command[@]}"
}

docker_read() { docker exec "$container" cat "$1"; }

docker_stop() {
  local status
  docker stop "$container" >/dev/null
  status=$(docker wait "$container")
  docker rm "$container" >/dev/null
  return "$status"
}
