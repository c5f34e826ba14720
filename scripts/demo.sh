#!/usr/bin/env bash
# Compiles stpmv, runs it, snapshots it, replays it, and diffs it against a faulty variant.
#
#   scripts/demo.sh BUILD_FOLDER
set -euo pipefail
build=$(realpath "$1")
examples=$(realpath "$(dirname "$0")/../examples")
rm -rf "$build/demo"
mkdir -p "$build/demo"
cd "$build/demo"
ln -s "$examples" examples

# Shows a command, runs it, and insists on the exit status that it should have.
expect() {
  local wanted=$1 status=0
  shift
  printf '\n$ ptxstep %s\n' "$*"
  "$build/ptxstep" "$@" || status=$?
  if [ "$status" -ne "$wanted" ]; then
    echo "demo: that should have exited with $wanted, not $status" >&2
    exit 1
  fi
}

expect 0 run examples/stpmv/stpmv.json -o good.snap
expect 0 show good.snap --launch 0
expect 0 replay good.snap
expect 0 run examples/stpmv/stpmv_faulty.json -o faulty.snap
expect 1 diff good.snap faulty.snap
printf '\nThe snapshots are in %s.\n' "$1/demo"
