"""Python's frames, as capture reads them, against Python's own traceback."""

import shutil
import subprocess
import sys

import pytest
from support.product import BUILD

PROBE = BUILD / "libpython_probe.so"

PROGRAM = """import ctypes, sys, traceback
probe = ctypes.CDLL(sys.argv[1]).call_site
probe.restype = ctypes.c_char_p
first_argument_of = ctypes.CDLL(sys.argv[1]).first_argument_of
first_argument_of.restype = ctypes.c_void_p

def größe():
    seen, stack = probe().decode(), traceback.extract_stack()
    expected = [f"{each.filename}:{each.lineno} in {each.name}" for each in reversed(stack)]
    assert seen.splitlines() == expected, (seen, expected)

class 層:
    def __init__(self):
        größe()
        größe()
        assert first_argument_of(b"method") in (None, id(層))

def method(self, *rest):
    assert first_argument_of(b"method") == id(self)
    self()

method(層)

def steps():
    yield 層()

for _ in range(100):
    層()
    list(map(lambda _: list(steps()), [1]))
"""


@pytest.mark.parametrize("name", [sys.executable, *(f"python3.{n}" for n in range(9, 15))])
def test_frames_are_those_of_the_traceback(tmp_path, name):
    # A version manager has stand-ins for Pythons that it will not run.
    runs = shutil.which(name) and subprocess.run([name, "-V"], check=False).returncode == 0
    if not runs or not PROBE.exists():
        pytest.skip(f"there is no {name}, or this is a sanitized build")
    (tmp_path / "訓練.py").write_text(PROGRAM)
    subprocess.run([name, tmp_path / "訓練.py", PROBE], check=True)
