#!/usr/bin/env bash
# Build build/wheel/*.whl: the Python client with the server and the command inside
#
# It runs on any Linux with glibc 2.28 or later. Needs micromamba, mamba or conda.
source "$(dirname "$0")/../lib.sh"
source tools/lib/current.sh

build_current quantwire-server quantwire
need_venv wheel 'wheel>=0.40'

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
# A copy, since setuptools would reuse stale files from an earlier build in the source folder.
cp -r client/python "$stage/source"
rm -rf "$stage"/source/{build,src/*.egg-info}
pip wheel --quiet --no-deps --wheel-dir "$stage" "$stage/source"
wheel unpack --dest "$stage" "$stage"/*.whl >/dev/null
name=$(basename "$stage"/quantwire-*/)
tree=$stage/$name

with_current packaging/bundle.sh "$TOOLS_DIR/conda-current" build/current/bin "$tree/quantwire"
# Entry points, because pip breaks a plain script where the path to Python has a space.
cp packaging/launcher.py "$tree/_quantwire_launcher.py"
{
  echo '[console_scripts]'
  printf '%s = _quantwire_launcher:main\n' quantwire-server quantwire
} >"$tree/$name.dist-info/entry_points.txt"
glibc=$(sed -n 's/^sysroot_linux-64=//p' packaging/dependencies.txt)
sed -i -e "s/^Tag: .*/Tag: py3-none-manylinux_${glibc/./_}_$(uname -m)/" \
  -e 's/^Root-Is-Purelib: true/Root-Is-Purelib: false/' "$tree/$name.dist-info/WHEEL"

rm -rf build/wheel
mkdir -p build/wheel
wheel pack --dest-dir build/wheel "$tree"
