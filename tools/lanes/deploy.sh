#!/usr/bin/env bash
# Check deploy/ with a real Kubernetes API server and Prometheus
#
# Usage: ./dev deploy [PYTEST_ARGUMENT...]
# Everything listens on loopback. Needs micromamba, mamba or conda, and root or sudo to run the
# sidecar's two programs as their own users.
source "$(dirname "$0")/../lib.sh"

# Unpacked, because installing the package would start a service that listens on every address.
unpack_prometheus() {
  local package
  say "Unpacking apt's Prometheus, into $TOOLS_DIR/prometheus"
  refresh_apt
  mkdir -p "$TOOLS_DIR/prometheus"
  cd "$TOOLS_DIR/prometheus"
  # Newer releases have promtool as a package of its own.
  for package in $(apt-cache search --names-only '^(prometheus|promtool)$' | cut -d' ' -f1); do
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"
    dpkg-deb --extract "$package"_*.deb .
    rm "$package"_*.deb
  done
}

if ! have prometheus || ! have promtool; then
  have apt-get || die "this lane needs prometheus and promtool on the PATH"
  once "$TOOLS_DIR/prometheus" apt unpack_prometheus
  PATH=$TOOLS_DIR/prometheus/usr/bin:$PATH
fi
[[ $QUANTWIRE_BIN_DIR != "$ROOT/build/bin" ]] || build_programs
need_conda deploy "kubernetes-server>=1.33" "kubernetes-client>=1.33" etcd
need_go
need_test_venv
pytest -q -m slow tests/deploy "$@"
