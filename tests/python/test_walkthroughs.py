"""Runs the commands of each walk-through, and compares what they print with what the page shows."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.product import BUILD, ROOT

PAGES = sorted((ROOT / "docs/walkthroughs").glob("*.md"))


def commands_in(page):
    """Yields each command after a "$", which goes on in lines after a ">", with its output."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.S):
        for found in re.finditer(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", block, re.M):
            yield found[1].replace("\n> ", "\n"), found[2]


def follow(commands):
    environment = os.environ | {
        "PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(BUILD / "python"),
        "PYTEST_PLUGINS": "pytest_ptxstep",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    assert commands
    for line, shown in commands:
        printed = subprocess.run(
            ["bash", "-c", line],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        ).stdout
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), (
            f"$ {line}{printed}"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_walk_through(command, page):
    follow(list(commands_in(page)))


def test_the_readme_begins_with_the_first(command):
    copying = ('cp -r "$(ptxstep examples)"/pytorch/recorded/crash crash.snap', "")
    follow([copying, next(commands_in(ROOT / "README.md"))])
