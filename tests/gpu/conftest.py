import pytest
from support.nvcc import nvcc
from support.product import ROOT


@pytest.fixture
def program(tmp_path):
    """Builds a program, by its name in programs/ or its path from the repository's root."""

    def build(source, *options, name="program"):
        path = ROOT / source if "/" in source else ROOT / "tests/gpu/programs" / f"{source}.cu"
        architecture = [] if any("-arch" in word for word in options) else ["-arch=native"]
        nvcc(path, "-lineinfo", "-o", tmp_path / name, *architecture, *options)
        return f"./{name}"

    return build
