#!/usr/bin/env bash
# Unpacks packages from the system's apt sources into a folder, with those that they need and the
# system lacks. It needs no privileges, and changes nothing outside that folder.
#
#   scripts/unpack-packages.sh FOLDER PACKAGE...
set -euo pipefail
command -v apt-get >/dev/null || exit 1
mkdir -p "$1"/apt/{lists,archives}/partial
cd "$1/apt"
shift

apt=(apt-get -qq -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)"
  -o Debug::NoLocking=1 -o Acquire::Retries=1 -o Acquire::http::Timeout=15)
download=(install --download-only --reinstall --no-install-recommends)
if ! "${apt[@]}" "${download[@]}" "$@" 2>/dev/null; then
  # The system's lists are stale or, as in most containers, absent.
  apt+=(-o "Dir::State::Lists=$PWD/lists")
  "${apt[@]}" update || true
  "${apt[@]}" "${download[@]}" "$@"
fi
for package in archives/*.deb; do
  dpkg-deb --extract "$package" ..
done
