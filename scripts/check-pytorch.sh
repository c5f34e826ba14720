#!/usr/bin/env bash
# Tests the PyTorch hooks on CPU tensors, under each release that is named. Run `make test` first.
# Each release takes some 5 GB in build/pytorch while it is tested.
#
#   scripts/check-pytorch.sh 2.11.0 2.16.0
set -euo pipefail
cd "$(dirname "$0")/.."
for release in "$@"; do
  python3 -m venv --clear build/pytorch
  build/pytorch/bin/pip install --quiet --no-compile "torch==$release" numpy pytest
  build/pytorch/bin/python -B -m pytest -q tests/frameworks
done
rm -rf build/pytorch
