#!/usr/bin/env bash
# Runs a compile command. A first build joins sources into batches, which is three times as quick.
# Where two files of a batch use one name, this compiles them apart and joins their objects.
#
#   scripts/compile-batch.sh COMPILER OPTION... -MF DEPENDENCIES -o OBJECT -c SOURCE
set -euo pipefail
words=("$@")
batch=${words[-1]}
[[ $batch == */Unity/unity_* && ${words[-4]} == -o && ${words[-6]} == -MF ]] || exec "$@"
object=${words[-3]}
dependencies=${words[-5]}

status=0
said=$(LC_ALL=C "$@" 2>&1) || status=$?
if [ $status -eq 0 ] || ! grep -qE 'redefinition|redeclar|conflict|ambigu' <<<"$said"; then
  [ -z "$said" ] || echo "$said" >&2
  exit $status
fi

parts=$(mktemp -d "$object.XXXXXX")
trap 'rm -rf "$parts"' EXIT
count=0
while read -r source; do
  count=$((count + 1))
  "${words[@]:0:${#words[@]}-6}" -MF "$parts/$count.d" -o "$parts/$count.o" -c "$source"
done < <(sed -n 's/^#include "\(.*\)"$/\1/p' "$batch")
ld -r -o "$object" "$parts"/*.o
cat "$parts"/*.d >"$dependencies"
