# shellcheck shell=bash
# Installs what lanes need. Each need_* function is silent and quick when there is nothing to do.

# once FOLDER RECIPE COMMAND...: runs the command unless it has filled FOLDER from that recipe.
once() {
  local stamp
  stamp=$1/.made-$(sha256sum <<<"$2" | cut -c1-16)
  [[ -e $stamp ]] || (
    flock 7
    [[ ! -e $stamp ]] || exit 0
    "${@:3}"
    touch "$stamp"
  ) 7>"$1.lock"
}

refresh_apt() {
  [[ -z ${apt_is_fresh:-} ]] || return 0
  say "Updating apt's list of packages"
  as_root apt-get update -qq
  export apt_is_fresh=1
}

# Images often come without apt's lists. Reading them, however old, needs no password.
need_apt_lists() { [[ -n $(apt-get indextargets 'Created-By: Packages') ]] || refresh_apt; }

# need_packages NAME...: Debian or Ubuntu packages.
need_packages() {
  if ! have apt-get; then
    say "This lane needs what Debian calls: $*"
    say "There is no apt-get here, so install any that you lack. Going on with what there is."
    return
  fi
  local name missing=()
  for name; do
    [[ $(dpkg-query -Wf '${db:Status-Abbrev}' "$name" 2>/dev/null) == *'ii '* ]] ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || have sudo || die "as root, run: apt-get install ${missing[*]}"
  say "Installing with apt-get: ${missing[*]}"
  refresh_apt
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
}

# need_venv NAME PIP_ARGUMENT...: puts first on the PATH a virtual environment with the Python
# client of this checkout and those packages. Extras are asked for as: -e 'client/python[arrow]'.
need_venv() {
  local venv=$TOOLS_DIR/venv-$1 argument recipe
  recipe=$(
    echo "$@"
    cat client/python/pyproject.toml
    for argument; do [[ ! -f $argument ]] || cat "$argument"; done
  )
  once "$venv" "$recipe" fill_venv "$venv" -e client/python "${@:2}"
  # In a shared folder the editable install may point at another checkout.
  export PATH=$venv/bin:$PATH PYTHONPATH=$ROOT/client/python/src
}

fill_venv() {
  if [[ ! -x $1/bin/pip ]]; then
    need_packages python3 python3-venv
    python3 -m venv "$1"
  fi
  say "Installing with pip, into $1: ${*:2}"
  "$1/bin/pip" install --quiet "${@:2}"
}

# need_test_venv: the environment of the quick tests and the linters.
need_test_venv() { need_venv test -r tools/requirements/test.txt; }

# Prints the first conda client on the PATH, and fails if there is none.
conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# need_conda NAME SPEC...: conda-forge packages in $TOOLS_DIR/conda-NAME, first on the PATH.
need_conda() {
  local prefix=$TOOLS_DIR/conda-$1
  once "$prefix" "$*" fill_conda "$prefix" "${@:2}"
  export PATH=$prefix/bin:$PATH
}

fill_conda() {
  local client
  client=$(conda_client) ||
    die "this lane takes ${*:2} from conda-forge: put micromamba, mamba or conda on the PATH"
  say "Installing from conda-forge, into $1: ${*:2}"
  rm -rf "$1"
  "$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# need_go: a Go at least as new as the module asks for. Any Go can fetch a newer one as a module.
need_go() {
  local wanted found
  wanted=go$(awk '$1 == "go" { print $2 }' client/go/go.mod)
  have go || need_packages golang-go ca-certificates
  found=$(cd / && go env GOVERSION)
  if ! printf '%s\n' "$wanted" "$found" | sort --check=quiet --version-sort; then
    once "$TOOLS_DIR/$wanted" "$wanted" fetch_go "$wanted"
    export PATH=$TOOLS_DIR/$wanted/bin:$PATH
    unset GOROOT
  fi
}

fetch_go() {
  local module
  module=golang.org/toolchain@v0.0.1-$1.$(cd / && go env GOHOSTOS)-$(cd / && go env GOHOSTARCH)
  say "Installing $1 as a Go module, into $TOOLS_DIR/$1"
  (cd / && go mod download "$module")
  rm -rf "${TOOLS_DIR:?}/$1"
  cp -r --no-preserve=mode "$(cd / && go env GOMODCACHE)/$module" "$TOOLS_DIR/$1"
  # A module can hold neither executable files nor a second go.mod; Go itself mends both like this.
  chmod -R +x "$TOOLS_DIR/$1"/{bin,pkg/tool}
  find "$TOOLS_DIR/$1" -name _go.mod -execdir cp _go.mod go.mod \;
}

# need_grpcurl: ready-made from conda-forge where that is at hand, else built by Go.
need_grpcurl() {
  local version=1.9.3
  if have grpcurl; then
    return
  elif conda_client >/dev/null; then
    need_conda grpcurl "grpcurl>=$version"
  else
    need_go
    once "$TOOLS_DIR/grpcurl" $version build_grpcurl $version
    export PATH=$TOOLS_DIR/grpcurl:$PATH
  fi
}

build_grpcurl() {
  say "Building grpcurl $1 with Go, into $TOOLS_DIR/grpcurl"
  GOBIN=$TOOLS_DIR/grpcurl go install "github.com/fullstorydev/grpcurl/cmd/grpcurl@v$1"
}
