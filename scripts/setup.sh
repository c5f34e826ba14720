#!/usr/bin/env bash
# Installs what is missing for a step, and says what it installs.
#
#   scripts/setup.sh build|module|test|deb|wheel|manylinux|fuzz|lint BUILD_FOLDER
set -euo pipefail
step=$1
build=$2
root=$(dirname "$0")/..

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "setup: this is not Debian or Ubuntu, so see that you have the likes of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "setup: installing with apt: ${missing[*]}"
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq || echo "setup: going on with the package lists that there are"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

make_python_environment() {
  [ ! -x "$build/venv/bin/pip" ] || return 0
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv ca-certificates
  python3 -m venv "$build/venv"
}

install_python_packages() {
  local stamp=$build/venv/$(basename "$1")
  cmp -s "$1" "$stamp" && return
  make_python_environment
  echo "setup: installing with pip, into $build/venv: $(xargs <"$1")"
  "$build/venv/bin/pip" install --quiet --requirement "$1"
  cp "$1" "$stamp"
}

install_module_packages() {
  install_python_packages "$root/python/module-requirements.txt"
  local headers
  headers=$("$build/venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [ -e "$headers/Python.h" ] || install_packages python3-dev
}

# Whether a prefix has the headers of CUDA 12.4 or later, with NVRTC's, NVTX's and CUPTI's.
is_whole_toolkit() {
  local folders=("$1/include" "$1"/targets/*/include "$1/extras/CUPTI/include")
  grep -qs cuFuncGetParamInfo "${folders[@]/%//cuda.h}" &&
    grep -qs nvrtcCompileProgram "${folders[@]/%//nvrtc.h}" &&
    grep -qs nvtxRangePushA "${folders[@]/%//nvtx3/nvToolsExt.h}" &&
    grep -qs cupti_callbacks "${folders[@]/%//cupti.h}"
}

find_toolkit() {
  local prefix nvcc candidates=("${CUDA_HOME:-}" "${CUDA_PATH:-}" "${CONDA_PREFIX:-}")
  nvcc=$(command -v nvcc) && candidates+=("$(dirname "$(realpath "$nvcc")")/..")
  for prefix in "${candidates[@]}" /usr/local/cuda /opt/cuda /usr; do
    if [ -n "$prefix" ] && is_whole_toolkit "$prefix"; then
      realpath "$prefix"
      return
    fi
  done
}

install_cuda_wheels() {
  local wheels=(nvidia-{cuda-{nvrtc,runtime,crt,cccl,cupti},nvtx}'==13.0.*')
  if nvidia-smi 2>/dev/null | grep 'CUDA Version: 12' >/dev/null; then
    wheels=(nvidia-{cuda-{nvrtc,runtime,nvcc,cccl,cupti},nvtx}'-cu12==12.9.*')
  fi
  make_python_environment
  echo "setup: no CUDA toolkit of 12.4 or later; installing NVIDIA's wheels into $build/cuda: ${wheels[*]}"
  rm -rf "$build/cuda.partial"
  "$build/venv/bin/pip" install --quiet --no-deps --target "$build/cuda.partial" "${wheels[@]}"
  mv "$build/cuda.partial" "$build/cuda"
}

mkdir -p "$build"
case $step in
  build)
    command -v c++ >/dev/null || install_packages g++
    command -v cmake >/dev/null || install_packages cmake
    command -v ninja >/dev/null || install_packages ninja-build
    install_packages libfmt-dev nlohmann-json3-dev libcxxopts-dev libzstd-dev liblz4-dev \
      libhwy-dev libxxhash-dev libutfcpp-dev libedit-dev libzip-dev doctest-dev
    toolkit=$(find_toolkit)
    if [ -z "$toolkit" ]; then
      [ -d "$build/cuda" ] || install_cuda_wheels
      toolkit=$(realpath "$build/cuda")
    fi
    echo "$toolkit" >"$build/cuda-root"
    ;;
  module)
    install_module_packages
    ;;
  test)
    install_module_packages
    install_packages libblas3 dpkg-dev file
    # Ubuntu has Chromium only as a snap. Without a browser, the page's tests are skipped.
    if grep -qsx ID=debian /etc/os-release; then install_packages chromium; fi
    install_python_packages "$root/tests/requirements.txt"
    install_python_packages "$root/scripts/wheel-requirements.txt"
    ;;
  deb)
    install_packages dpkg-dev file
    ;;
  wheel)
    install_python_packages "$root/scripts/wheel-requirements.txt"
    ;;
  manylinux)
    install_module_packages
    install_python_packages "$root/scripts/wheel-requirements.txt"
    install_python_packages "$root/scripts/manylinux-requirements.txt"
    ;;
  fuzz)
    install_packages clang-19 libclang-rt-19-dev
    ;;
  lint)
    install_packages clang-19 libclang-rt-19-dev lld-19 clang-format-19 clang-tidy-22 octave mandoc zsh fish
    install_python_packages "$root/.ci/lint-requirements.txt"
    ;;
  *)
    echo "usage: scripts/setup.sh build|module|test|deb|wheel|manylinux|fuzz|lint BUILD_FOLDER" >&2
    exit 2
    ;;
esac
