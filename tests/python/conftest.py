"""These tests import the built module, so the command's fixture is called `command` here."""

import os
import subprocess
import sys

import pytest
from support.product import BUILD, Product

sys.path.insert(0, str(BUILD / "python"))
os.environ["TRITON_CACHE_DIR"] = str(BUILD / "triton-cache")


@pytest.fixture
def command(tmp_path, compile_cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PTXSTEP_CACHE_DIR", str(compile_cache))
    monkeypatch.setenv("PTXSTEP_PYTHON", sys.executable)
    return Product(tmp_path, "cpu", {})


@pytest.fixture
def run_suite(command):
    """Runs `pytest --ptxstep` in the test's folder, and returns what it printed."""

    def run(*words, status=0):
        plugin = ["-p", "pytest_ptxstep", "-p", "no:cacheprovider", "--ptxstep"]
        result = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-q", *plugin, *words],
            env=os.environ | {"PYTHONPATH": str(BUILD / "python")},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert status == pytest.ExitCode.USAGE_ERROR or result.stderr == ""
        return result.stdout + result.stderr

    return run
