#!/usr/bin/env bash
# Usage: windows.sh FOLDER. Builds FOLDER/python: a Windows x64 Python under Wine, with this checkout and the test tools.
# Needs uv, micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
version=3.11
mkdir -p "$1"
cd "$1"

# Wine's own C runtime lacks functions that NumPy calls, so Microsoft's comes too.
CONDA_OVERRIDE_WIN=10 micromamba create -q -y --root-prefix "$PWD/mamba" --prefix "$PWD/system" --platform win-64 \
  --override-channels -c conda-forge "python=$version" ucrt vc14_runtime
uv pip install -q --target system/Lib/site-packages --python-version $version --python-platform windows \
  -r "$root/pyproject.toml" --extra onnx --group "$root/pyproject.toml:short"

# The overrides prefer that runtime, and keep Wine from opening its installers and its debugger.
# Under Wine 8, Python starts only if its standard streams are pipes.
cat >launcher <<END
#!/usr/bin/env bash
set -o pipefail
export WINEPREFIX="$PWD/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
export WINEPATH="Z:$PWD/system/Library/bin" PYTHONPATH="Z:$root/src"
true | wine "$PWD/system/python.exe" "\$@" 2>&1 | cat
END
bash launcher --version

# Rust extensions take random bytes from a library that Wine 8 lacks. This one forwards the call to an older name.
printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >bcryptprimitives.def
x86_64-w64-mingw32-as -o empty.o /dev/null
x86_64-w64-mingw32-ld --shared --entry 0 -o system/bcryptprimitives.dll empty.o bcryptprimitives.def
install launcher python
