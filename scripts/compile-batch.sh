#!/usr/bin/env bash
# Runs a compile command. If it is for a batch in which one source would see another's private
# name, it compiles the sources apart and joins their objects.
#
#   scripts/compile-batch.sh COMPILER OPTION... -MF DEPENDENCIES -o OBJECT -c SOURCE
set -euo pipefail
words=("$@")
batch=${words[-1]}
[[ $batch == */Unity/unity_* && ${words[-4]} == -o && ${words[-6]} == -MF ]] || exec "$@"
object=${words[-3]}
dependencies=${words[-5]}
mapfile -t sources < <(sed -n 's/^#include "\(.*\)"$/\1/p' "$batch")

# The compiler reports most clashes. It would silently take two functions for overloads.
has_private_overloads() {
  awk '/^namespace \{/ { private = 1 }
       /^\}  \/\/ namespace$/ || FNR == 1 && !/^namespace \{/ { private = 0 }
       /^[A-Za-z[]/ && match($0, /[ &*][a-z_][a-z0-9_]*\(/) {
         name = substr($0, RSTART + 1, RLENGTH - 2)
         if (name == "sizeof") next
         is_private = private || /^static /
         if (name in owner && owner[name] != FILENAME && (is_private || name in hidden)) {
           found = 1; exit
         }
         if (!(name in owner)) owner[name] = FILENAME
         if (is_private) { hidden[name]; owner[name] = FILENAME }
       }
       END { exit !found }' "${sources[@]}"
}

if ! has_private_overloads; then
  status=0
  said=$(LC_ALL=C "$@" 2>&1) || status=$?
  if [ $status -eq 0 ] || ! grep -qE 'redefinition|redeclar|conflict|ambigu' <<<"$said"; then
    [ -z "$said" ] || echo "$said" >&2
    exit $status
  fi
fi

echo "note: two sources of $batch share a name, so all are compiled apart, which is slower" >&2
parts=$(mktemp -d "$object.XXXXXX")
trap 'rm -rf "$parts"' EXIT
for i in "${!sources[@]}"; do
  "${words[@]:0:${#words[@]}-6}" -MF "$parts/$i.d" -o "$parts/$i.o" -c "${sources[i]}"
done
ld -r -o "$object" "$parts"/*.o
cat "$parts"/*.d >"$dependencies"
