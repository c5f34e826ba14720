#!/usr/bin/env bash
# Builds the one wheel that serves Python 3.10 and later on every Linux with glibc 2.28 or later.
# The compiler, that glibc and most libraries come from conda-forge, so it needs no container.
#
#   scripts/manylinux-wheel.sh WORK_FOLDER OUTPUT_FOLDER
set -euo pipefail
work=$(realpath -m "$1")
output=$(realpath -m "$2")
cd "$(dirname "$0")/.."
machine=$(uname -m)
policy=manylinux_2_28_$machine
tools=$work/tools

if [ ! -d "$tools/conda-meta" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "manylinux-wheel: it needs micromamba, mamba or conda on PATH" >&2
    exit 2
  }
  platform=linux-${machine/x86_64/64}
  "$conda" create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    "gxx_$platform=13" "sysroot_$platform=2.28" \
    fmt nlohmann_json cxxopts zstd zstd-static lz4-c lz4-c-static xxhash utfcpp libedit libzip libhwy
fi
# conda-forge leaves out the folder that other distributions give UTF8-CPP's headers.
ln -sfn . "$tools/include/utf8cpp"
scripts/setup.sh build "$work"
scripts/setup.sh manylinux "$work"

# conda-forge has libedit only as a shared library. auditwheel judges the system's archive below.
archive() { c++ -print-file-name="lib$1.a"; }
cmake -S . -B "$work/build" -G Ninja --log-level=WARNING \
  -DCMAKE_CXX_COMPILER="$tools/bin/$machine-conda-linux-gnu-g++" -DCMAKE_PREFIX_PATH="$tools" \
  -DEDIT_LIBRARY="$(archive edit)" -DTINFO_LIBRARY="$(archive tinfo)" \
  -DBSD_LIBRARY="$(archive bsd)" -DMD_LIBRARY="$(archive md)" \
  -DPTXSTEP_CUDA_ROOT="$(cat "$work/cuda-root")" -DPTXSTEP_TESTS=OFF \
  -DPTXSTEP_MODULE=ON -DPython_EXECUTABLE="$work/venv/bin/python" -DCMAKE_SKIP_RPATH=ON
cmake --build "$work/build" -j "${JOBS:-$(nproc)}" --target ptxstep_wheel

rm -rf "$work/plain"
PYTHON=$work/venv/bin/python scripts/package.sh wheel "$work/build" "$work/plain"
export PATH=$work/venv/bin:$PATH
auditwheel repair --plat "$policy" --only-plat --wheel-dir "$output" "$work"/plain/*.whl
auditwheel show "$output"/ptxstep-*"$policy".whl
