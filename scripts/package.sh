#!/usr/bin/env bash
# Packs a finished build, and compiles nothing.
#
#   scripts/package.sh deb|wheel BUILD_FOLDER OUTPUT_FOLDER
set -euo pipefail
build=$(realpath "$2")
output=$(realpath -m "$3")
cd "$(dirname "$0")/.."

case $1 in
  deb)
    cpack --config "$build/CPackConfig.cmake" -B "$output"
    rm -rf "$output/_CPack_Packages"
    ;;
  wheel)
    "${PYTHON:-$build/venv/bin/python}" -m pip wheel . --wheel-dir "$output" \
      --no-deps --no-build-isolation --no-cache-dir \
      --config-settings cmake.source-dir=cmake/prebuilt \
      --config-settings cmake.define.PTXSTEP_BUILD="$build"
    ;;
  *)
    echo "usage: scripts/package.sh deb|wheel BUILD_FOLDER OUTPUT_FOLDER" >&2
    exit 2
    ;;
esac
