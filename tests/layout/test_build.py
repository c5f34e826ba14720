"""Two sources may use one private name, though they are compiled in a batch."""

import shutil
import subprocess

import pytest
from support.product import ROOT

if not (shutil.which("cmake") and shutil.which("ninja")):
    pytest.skip("there are no build tools", allow_module_level=True)

PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(clash CXX)
include("{ROOT}/cmake/Batches.cmake")
add_executable(clash main.cpp other.cpp)
"""


def test_a_name_need_not_be_unique(tmp_path):
    def build():
        return subprocess.run(["ninja", "-C", "build"], cwd=tmp_path, capture_output=True)

    def result():
        assert build().returncode == 0
        return subprocess.run([tmp_path / "build/clash"]).returncode

    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.cpp").write_text(
        "int other(); namespace { int own() { return 1; } } int main() { return own() + other(); }"
    )
    (tmp_path / "other.cpp").write_text(
        '#include "value.hpp"\n'
        "namespace { int own() { return value; } } int other() { return own(); }"
    )
    (tmp_path / "value.hpp").write_text("constexpr int value = 10;")
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja"], cwd=tmp_path, check=True)
    assert result() == 11
    assert list(tmp_path.glob("build/**/Unity/*.o"))

    (tmp_path / "value.hpp").write_text("constexpr int value = 20;")
    assert result() == 21

    (tmp_path / "value.hpp").write_text("constexpr int value = 1, value = 2;")
    failure = build()
    assert failure.returncode != 0
    assert b"value.hpp" in failure.stdout


def test_private_functions_of_two_sources_are_not_overloads(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.cpp").write_text(
        "int other();\nnamespace {\nint own(int) { return 1; }\n}  // namespace\n"
        "int main() { return own(0) + other(); }\n"
    )
    (tmp_path / "other.cpp").write_text(
        "namespace {\nint own(long) { return 10; }\n}  // namespace\n"
        "int other() { return own(0); }\n"
    )
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja"], cwd=tmp_path, check=True)
    subprocess.run(["ninja", "-C", "build"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "build/clash"]).returncode == 11
