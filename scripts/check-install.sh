#!/usr/bin/env bash
# Builds the last commit from nothing, installs it as a user would, and runs the demo with it from
# outside the checkout. Each way compiles everything, so CI leaves this to tests/install/.
#
#   scripts/check-install.sh pip   into a new environment, with the toolkit and then NVIDIA's wheels
#   scripts/check-install.sh deb   onto this machine, from which it is removed again
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PTXSTEP_NO_CACHE=1

try_installed() {
  local ptxstep=$1 examples
  "$ptxstep" doctor | tee doctor.txt
  for part in nvrtc headers cupti recorder; do
    grep -q "^$part  *ok" doctor.txt
  done
  examples=$("$ptxstep" examples)
  "$ptxstep" run "$examples/stpmv/stpmv.json" -o good.snap --force
  "$ptxstep" run "$examples/stpmv/stpmv_faulty.json" -o faulty.snap --force
  "$ptxstep" replay good.snap
  { "$ptxstep" diff good.snap faulty.snap || [ $? -eq 1 ]; } | grep '^differs'
}

check_pip() {
  python3 -m venv env
  env/bin/pip install --verbose "git+file://$root@$(git -C "$root" rev-parse HEAD)"
  env/bin/ptxstep doctor >doctor.txt
  if grep -q '^nvrtc  *ok' doctor.txt; then
    try_installed env/bin/ptxstep
  fi
  env/bin/pip install --quiet 'ptxstep[cu13]'
  # A toolkit that one of these names would be chosen before the wheels.
  unset CUDA_HOME CUDA_PATH VIRTUAL_ENV CONDA_PREFIX
  try_installed env/bin/ptxstep
  grep -q "^nvrtc .*$work/env/" doctor.txt
  env/bin/pip install --quiet 'ptxstep[triton]'
  env/bin/python -B -m pytest --ptxstep -p no:cacheprovider "$(env/bin/ptxstep examples)/triton"
  env/bin/pip uninstall --quiet --yes ptxstep
  [ -z "$(find env -path '*ptxstep*' -type f)" ]
}

check_deb() {
  local as_root=()
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  if dpkg-query --status ptxstep >/dev/null 2>&1; then
    echo "check-install: a ptxstep package is installed already, and this would remove it" >&2
    exit 2
  fi
  git clone --quiet "$root" checkout
  make -C checkout deb
  # With no toolkit on the machine, the wheels that `make` fetched stand in for one.
  [ ! -d checkout/build/cuda ] || { mv checkout/build/cuda . && export CUDA_HOME=$work/cuda; }
  mv checkout/build/dist/*.deb .
  rm -rf checkout
  trap "${as_root[*]} dpkg --purge ptxstep; rm -rf '$work'" EXIT
  "${as_root[@]}" apt-get install -y -qq ./*.deb
  try_installed /usr/bin/ptxstep
}

case ${1:-} in
  pip | deb) "check_$1" ;;
  *)
    echo "usage: scripts/check-install.sh pip|deb" >&2
    exit 2
    ;;
esac
echo "check-install: $1 works"
