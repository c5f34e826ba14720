"""Captures small programs that use one Python package."""

import importlib.util
import sys

import pytest


def capture_python(ptxstep, package, text, *options, launcher=(), status=0, env=None, snapshot="s"):
    """Returns what was printed to standard error."""
    if not importlib.util.find_spec(package):
        pytest.skip(f"there is no {package}")
    command = [sys.executable, *launcher, ptxstep.write("program.py", f"import {package}\n{text}")]
    done = ptxstep("capture", "-o", snapshot, *options, "--", *command, status=status, env=env)
    return done.stderr
