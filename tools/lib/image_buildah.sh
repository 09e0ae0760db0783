# shellcheck shell=bash
# The image lane's steps, with buildah and chroot: no engine and no image registry is needed.

((EUID == 0)) || die "without a Docker engine this lane needs root: sudo -E ./dev image"

export STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker

# commit_base NAME FOLDER [CONFIG_ARGUMENT...]
commit_base() {
  local base
  base=$(buildah from scratch)
  cp -a "$2/." "$(buildah mount "$base")"
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "${@:3}" "$base"
  buildah commit --quiet --rm "$base" "$1" >/dev/null
}

make_bases() {
  local root=${scratch:?}/root certificates=/etc/ssl/certs/ca-certificates.crt
  have micromamba || die "the build stage needs micromamba: put it on the PATH"
  say "Making base images with debootstrap"
  debootstrap --variant=minbase bookworm "$root" >/dev/null
  # What Debian's slim images leave out.
  rm -rf "${root:?}"/{dev/*,var/cache/apt/*,var/lib/apt/lists/*,usr/share/{doc,info,locale,man}/*}
  commit_base quantwire-runtime-base "$root"

  install "$(command -v micromamba)" "$root/usr/local/bin"
  install -D -m 644 $certificates "$root$certificates"
  commit_base quantwire-build-base "$root" \
    --env MAMBA_ROOT_PREFIX=/opt/conda --env MAMBA_SSL_VERIFY=$certificates
}

buildah_build() {
  need_packages buildah debootstrap jq
  buildah inspect --type image quantwire-build-base &>/dev/null || make_bases
  buildah bud --pull-never --tag "$1" --build-arg BUILD_IMAGE=localhost/quantwire-build-base \
    --build-arg RUNTIME_IMAGE=localhost/quantwire-runtime-base .
}

buildah_size() {
  local copy
  copy=$(buildah from --pull-never "$1")
  du -sb "$(buildah mount "$copy")" | cut -f1
  buildah rm "$copy" >/dev/null
}

# image_config IMAGE FILTER
image_config() { buildah inspect --type image "$1" | jq --raw-output ".Docker.config | $2"; }

# exec_inside IMAGE COMMAND_FILTER VARIABLE=VALUE...: becomes the command that the filter finds in
# the image's configuration, with the image's user and environment and a read-only root.
exec_inside() {
  local command environment
  mapfile -t command < <(image_config "$1" "$2")
  mapfile -t environment < <(image_config "$1" '.Env[]')
  # shellcheck disable=SC2016 # The inner shell expands these.
  exec env --ignore-environment "${environment[@]}" "${@:3}" unshare --mount sh -ec '
    mount --bind -o ro "$1" "$1"
    for folder in dev proc sys; do mount --rbind "/$folder" "$1/$folder"; done
    exec chroot --userspec "$0" "$@"' \
    "$(image_config "$1" .User)" "$(buildah mount "$container")" "${command[@]}"
}

# shellcheck disable=SC2034 # The lane reads the addresses.
buildah_start() {
  local listening
  container=$(buildah from --pull-never "$1")
  # The server shares this machine's network, so it gets free ports on loopback.
  exec_inside "$1" '.Entrypoint[]' QUANTWIRE_LISTEN=127.0.0.1:0 QUANTWIRE_HTTP_LISTEN=127.0.0.1:0 \
    2>"$scratch/log" &
  server=$!
  until listening=$(grep -s '"listening"' "$scratch/log"); do
    kill -0 "$server" || die "the server did not start: $(cat "$scratch/log")"
    sleep 0.1
  done
  grpc=$(jq --raw-output '.addresses[0]' <<<"$listening")
  http=$(jq --raw-output .http <<<"$listening")
  say "It runs as user $(stat -c %u "/proc/$server")"
}

buildah_health() (
  exec_inside "$1" '.Healthcheck.Test[1:][]' QUANTWIRE_SERVER="$grpc"
)

buildah_read() { cat "$(buildah mount "$container")$1"; }

buildah_stop() {
  local status=0
  [[ -z ${server:-} ]] || { kill "$server" && wait "$server"; } || status=$?
  server=''
  buildah rm "${container:-}" >/dev/null
  return $status
}
