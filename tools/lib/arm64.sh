# shellcheck shell=bash
# Cross-compiles for AArch64. The libraries are the system's own packages for arm64, unpacked into
# a private folder, so dpkg's list of architectures stays as it is.
source tools/lib/private_apt.sh

ARM64_PACKAGES=(g++-aarch64-linux-gnu qemu-user)

# configure_arm64 FOLDER NAME 'PACKAGE...' CMAKE_ARGUMENT...: sets ARM64_ROOT to the sysroot NAME.
configure_arm64() {
  need_packages "${ARM64_PACKAGES[@]}" cmake ninja-build
  ARM64_ROOT=$TOOLS_DIR/arm64-$2
  # shellcheck disable=SC2086 # The packages are words.
  once "$ARM64_ROOT" "$3" fill_sysroot "$ARM64_ROOT" libc6 libstdc++6 $3
  configure "$1" --toolchain "$ROOT/tools/aarch64.cmake" -DCMAKE_SYSROOT="$ARM64_ROOT" "${@:4}"
}

fill_sysroot() {
  local sysroot=$1 state=$1/apt package link
  say "Unpacking arm64 packages, into $sysroot: ${*:2}"
  rm -rf "$sysroot"
  mkdir -p "$state" "$sysroot/usr/lib"
  ln -s usr/lib "$sysroot/lib"
  # Ubuntu keeps other architectures on a mirror of their own.
  write_sources deb "$state"
  sed -i -E 's#//[a-z0-9.-]*(archive|security)(\.ubuntu\.com)/ubuntu#//ports\2/ubuntu-ports#' \
    "$state/sources.list"
  private_apt "$state" arm64 install --download-only --no-install-recommends "${@:2}"
  for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -xC "$sysroot" --keep-directory-symlink
  done
  rm -rf "$state"
  find "$sysroot" -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
}
