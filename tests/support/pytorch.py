"""Captures small PyTorch programs."""

import importlib.util
import sys

import pytest

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def run_capture(ptxstep, text, *options, status=0, env=None, snapshot="s"):
    if not importlib.util.find_spec("torch"):
        pytest.skip("there is no torch")
    command = [sys.executable, ptxstep.write("program.py", IMPORTS + text)]
    return ptxstep("capture", "-o", snapshot, *options, "--", *command, status=status, env=env)


def capture_torch(*arguments, **options):
    """Returns what was printed to standard error."""
    return run_capture(*arguments, **options).stderr


def line_of(ptxstep, text):
    lines = (ptxstep.folder / "program.py").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number
