"""Builds host programs and binaries with the toolkit's compiler, where there is one."""

import shutil
import subprocess

import pytest


def nvcc(*words):
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    subprocess.run(["nvcc", "-std=c++17", *map(str, words)], check=True)
