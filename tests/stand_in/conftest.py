"""Each test here runs on the stand-in driver, and on a GPU where there is one."""

import shutil
import subprocess
from pathlib import Path

import pytest
from scenarios import SOURCES, STAND_IN, Scenarios
from support.product import Product


@pytest.fixture(scope="session")
def kernels(tmp_path_factory, compile_cache):
    """The PTX of kernels.cu, from NVRTC."""
    folder = tmp_path_factory.mktemp("kernels")
    ptxstep = Product(folder, "cpu", {"PTXSTEP_CACHE_DIR": str(compile_cache)})
    ptxstep("run", ptxstep.spec((SOURCES / "kernels.cu").read_text(), kernel="nothing"), "-o", "s")
    return folder / ptxstep.write("kernels.ptx", ptxstep("show", "s", "--code", "ptx").stdout)


@pytest.fixture(scope="session")
def program_for_gpu(tmp_path_factory):
    """Built here, since a machine with a GPU may have been given only the product."""
    nvcc = shutil.which("nvcc") or pytest.skip("there is no CUDA toolkit")
    include = Path(nvcc).resolve().parents[1] / "include"
    program = tmp_path_factory.mktemp("program") / "scenarios"
    joined = "".join(f'#include "{source}"\n' for source in sorted(SOURCES.glob("*.cpp")))
    compiler = ["g++", "-std=c++20", "-pthread", "-I", include, "-o", program, "-xc++", "-"]
    subprocess.run([*compiler, "-l:libcuda.so.1", "-ldl"], input=joined, text=True, check=True)
    return program


@pytest.fixture
def on_stand_in(tmp_path, kernels):
    if not (STAND_IN / "scenarios").exists():
        pytest.skip("the stand-in driver was not built")
    with Scenarios(tmp_path, [STAND_IN / "scenarios", kernels], STAND_IN) as scenarios:
        yield scenarios


@pytest.fixture
def on_gpu(tmp_path, kernels, program_for_gpu):
    with Scenarios(tmp_path, [program_for_gpu, kernels]) as scenarios:
        yield scenarios


@pytest.fixture(params=["on_stand_in", pytest.param("on_gpu", marks=pytest.mark.gpu)])
def scenarios(request):
    return request.getfixturevalue(request.param)
