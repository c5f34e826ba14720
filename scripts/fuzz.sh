#!/usr/bin/env bash
# Fuzzes each target in turn, guided by coverage, in an optimised build with ASan and UBSan.
# What it learns stays in build/fuzzing/corpus, and inputs that fail go to build/fuzzing/found.
#
#   scripts/fuzz.sh [SECONDS_EACH [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-600}
build=build/fuzzing

for step in build test fuzz; do scripts/setup.sh $step build; done
# NVIDIA's wheels may be in build/cuda, where a program in another folder does not look.
PTXSTEP_CUDA_ROOT=$(cat build/cuda-root)
export PTXSTEP_CUDA_ROOT
cmake -S . -B $build -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 \
  -DPTXSTEP_SANITIZE=ON -DPTXSTEP_CUDA_ROOT="$PTXSTEP_CUDA_ROOT" -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG="-O1 -gline-tables-only -fsanitize-coverage=inline-8bit-counters,pc-table"
cmake --build $build --target fuzz ptxstep
PTXSTEP_BUILD=$build PYTHONPATH=tests build/venv/bin/python -B -m fuzz.seeds $build/corpus

targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(ls $build/corpus)
failed=()
for target in "${targets[@]}"; do
  mkdir -p "$build/found/$target"
  UBSAN_OPTIONS=print_stacktrace=1 $build/fuzz --target="$target" "$build/corpus/$target" \
    -artifact_prefix="$build/found/$target/" -max_total_time="$seconds" -timeout=30 \
    -malloc_limit_mb=512 -max_len=200000 -mutate_depth=2 -entropic_scale_per_exec_time=1 \
    2>"$build/$target.log" || failed+=("$target")
  echo "$target: $(tail -1 "$build/$target.log")"
done
if [ ${#failed[@]} -gt 0 ]; then
  echo "failed: ${failed[*]}; the reports are in $build/TARGET.log" >&2
  exit 1
fi
