#!/usr/bin/env bash
# Build build/wheel/*.whl: the Python client, its engine, the server and the command
#
# Usage: ./dev wheel [PYTHON]
# The wheel is for that interpreter's version, by default python3's, on any Linux with glibc 2.28 or
# later. Needs micromamba, mamba or conda.
source "$(dirname "$0")/../lib.sh"
source tools/lib/current.sh

(($#)) || need_packages python3 python3-dev
python=$(cd "$CALLER_DIR" && "${1:-python3}" -c 'import sys; print(sys.executable)')
prefix=$TOOLS_DIR/conda-current venv=$TOOLS_DIR/venv-wheel
# packaging/repair.py reaches into auditwheel, so its version is pinned.
tools=(auditwheel==6.8.2 'pip>=22.3' 'wheel>=0.40')
once "$venv" "${tools[*]}" fill_venv "$venv" "${tools[@]}"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Left alone, the build would take the compiler that Python was made with.
export CC=$prefix/bin/gcc CXX=$prefix/bin/g++ CMAKE_PREFIX_PATH=$prefix
step "Build" with_current \
  "$venv/bin/pip" --python "$python" wheel --quiet --no-deps --wheel-dir "$stage" \
  --config-settings "build-dir=build/wheel-{cache_tag}" .

rm -rf build/wheel
glibc=$(sed -n 's/^sysroot_linux-64=//p' packaging/dependencies.txt)
with_current "$venv/bin/python" packaging/repair.py repair --strip --only-plat \
  --plat "manylinux_${glibc/./_}_$(uname -m)" --wheel-dir "$stage/repaired" "$stage"/*.whl

for folder in "$stage" "$stage/repaired"; do
  "$venv/bin/wheel" unpack --dest "$folder" "$folder"/*.whl >/dev/null
done
repaired=$(echo "$stage"/repaired/quantwire-*/)
# Only the programs as they were built still show which packages their libraries come from.
with_current packaging/notices.sh "$prefix" "$repaired/quantwire/licenses" \
  "$stage"/quantwire-*/quantwire/{bin/*,_engine.*.so}
with_current packaging/isolate.sh "$repaired"
mkdir build/wheel
"$venv/bin/wheel" pack --dest-dir build/wheel "$repaired"
