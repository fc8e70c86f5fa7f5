#!/usr/bin/env bash
# Usage: arm.sh FOLDER. Builds FOLDER/python: Debian's aarch64 Python under QEMU, with this checkout and the test tools.
# Needs Debian and uv. It unpacks everything into FOLDER, and installs nothing on the system.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"/apt/{lists,archives}/partial
cd "$1"

# APT's own state would say that the host's packages are already there.
touch apt/status
apt=(apt-get -qq -o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt"
  -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends qemu-user-static {python3,libstdc++6,libgomp1}:arm64
for package in apt/archives/{qemu*,*_arm64,*_all}.deb; do dpkg --extract "$package" system; done

version=$(basename "$(readlink system/usr/bin/python3)")
uv pip install -q --target packages --python-version "${version#python}" --python-platform aarch64-manylinux_2_36 \
  --compile-bytecode -r "$root/pyproject.toml" --extra onnx --group "$root/pyproject.toml:short"
uv pip uninstall -q --target packages onnxruntime  # importing it crashes under QEMU, so its tests skip

# -0 makes this script `sys.executable`, so that the processes which tests start are emulated too.
cat >python <<END
#!/bin/sh
export PYTHONHOME="$PWD/system/usr" PYTHONPATH="$root/src:$PWD/packages"
exec "$PWD/system/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$PWD/system" -0 "$PWD/python" \\
  "$PWD/system/usr/bin/$version" "\$@"
END
chmod +x python
