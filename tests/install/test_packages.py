"""Installs the finished build in each way, and uses it from outside the checkout.

Nothing here compiles ptxstep again. scripts/check-install.sh starts from nothing.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.product import BINARY, BUILD, FIXTURES, ROOT

if not (BUILD / "CPackConfig.cmake").exists():
    pytest.skip("this build was not made by CMake", allow_module_level=True)

CUDA_ROOT = re.search(r"PTXSTEP_CUDA_ROOT:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
PART_OF_GLIBC = r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux.*"


def run(*words, cwd="/", status=0, **variables):
    """Runs a command with none of the variables that could lead it back to the build."""
    environment = {"PATH": os.environ["PATH"], "CUDA_HOME": CUDA_ROOT, "PTXSTEP_NO_CACHE": "1"}
    environment |= {name: str(value) for name, value in variables.items()}
    result = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == status, f"{words}\n{result.stdout}\n{result.stderr}"
    return result.stdout + result.stderr


def package(kind, folder):
    run(ROOT / "scripts/package.sh", kind, BUILD, folder, PYTHON=sys.executable)
    (made,) = folder.iterdir()
    return made


def diagnosis(program, part, **variables):
    parts = json.loads(run(program, "doctor", "--json", **variables))["parts"]
    return next(each["detail"] for each in parts if each["part"] == part)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    # One at a time, which leaves the manifest of a real install as it is.
    for component in ("Runtime", "Development"):
        run("cmake", "--install", BUILD, "--prefix", folder / "first", "--component", component)
    return (folder / "first").rename(folder / "moved to café")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("there are no Debian tools")
    return package("deb", tmp_path_factory.mktemp("deb"))


@pytest.fixture(scope="module")
def unpacked_deb(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", deb, root)
    return root / "usr"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return package("wheel", tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "--no-index",
        "--no-deps",
        wheel,
    )
    return folder


@pytest.fixture(params=["tree", "unpacked_deb", "environment"])
def prefix(request):
    return request.getfixturevalue(request.param)


def test_the_examples_run_through_a_link_to_the_program(prefix, tmp_path):
    program = tmp_path / "ptxstep"
    program.symlink_to(prefix / "bin/ptxstep")
    examples = Path(run(program, "examples").rstrip("\n"))
    assert examples == prefix / "share/ptxstep/examples"
    for name in ("stpmv", "stpmv_faulty"):
        spec = examples / f"stpmv/{name}.json"
        run(program, "run", spec, "--device", "cpu", "-o", name, cwd=tmp_path)
    assert "x[32]" in run(program, "diff", "stpmv", "stpmv_faulty", cwd=tmp_path, status=1)


def test_a_captured_program_is_given_the_installed_libraries(prefix, tmp_path):
    listed = run(prefix / "bin/ptxstep", "capture", "--", "env", cwd=tmp_path).splitlines()
    assert f"CUDA_INJECTION64_PATH={prefix}/lib/ptxstep/libptxstep_inject.so" in listed
    assert f"LD_AUDIT={prefix}/lib/ptxstep/libptxstep_audit.so" in listed
    assert not [line for line in listed if "ld.so" in line]


def test_the_licence_manual_and_completions_are_installed(prefix):
    share = prefix / "share"
    assert "Apache License" in (share / "doc/ptxstep/LICENSE").read_text()
    assert "Zstandard" in (share / "doc/ptxstep/NOTICE").read_text()
    for pattern, words in {
        "man/man1/ptxstep.1*": ["manual"],
        "bash-completion/completions/ptxstep": ["completion", "bash"],
        "zsh/*/_ptxstep": ["completion", "zsh"],
        "fish/vendor_completions.d/ptxstep.fish": ["completion", "fish"],
    }.items():
        (file,) = share.glob(pattern)
        assert run("gzip", "-cdf", file) == run(BINARY, *words)


def test_another_project_builds_against_the_moved_tree(tree, tmp_path):
    examples = tree / "share/ptxstep/examples"
    source = f"-DSOURCE={examples}/api/stpmv_api.cpp"
    run(
        "cmake",
        Path(__file__).parent / "consumer",
        source,
        f"-DCMAKE_PREFIX_PATH={tree}",
        cwd=tmp_path,
    )
    assert str(ROOT / "api") not in run("cmake", "--build", tmp_path, "--verbose")
    assert f"=> {tree}/lib" in run("ldd", tmp_path / "consumer")
    run(tmp_path / "consumer", examples / "stpmv", "api.snap", cwd=tmp_path)
    assert "stpmv" in run(tree / "bin/ptxstep", "show", "api.snap", cwd=tmp_path)


def test_the_wheel_needs_only_the_c_library(environment):
    for binary in [environment / "bin/ptxstep", *environment.glob("lib/ptxstep/*.so")]:
        dynamic = run("readelf", "--dynamic", binary)
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
        assert "libc.so.6" in needed
        assert [name for name in needed if not re.fullmatch(PART_OF_GLIBC, name)] == [], binary
        assert "PATH)" not in dynamic


def test_packed_snapshots_open_where_the_system_has_no_libzip(environment, tmp_path):
    # The loader gives up on a name at the first such file that is no library.
    for library in (environment / "lib/ptxstep/libzip").iterdir():
        (tmp_path / library.name).write_text("hidden")
    packed = FIXTURES / "v1/pointers.zip"
    run(environment / "bin/ptxstep", "show", packed, LD_LIBRARY_PATH=tmp_path)
    alone = shutil.copy(environment / "bin/ptxstep", tmp_path)
    run(alone, "show", packed.with_suffix(""), LD_LIBRARY_PATH=tmp_path)
    assert "need libzip" in run(alone, "show", packed, status=2, LD_LIBRARY_PATH=tmp_path)


def test_the_wheel_suits_any_python_and_forces_no_cuda(wheel):
    version = run(BINARY, "--version").split()[1]
    assert wheel.name.startswith(f"ptxstep-{version}-cp310-abi3-linux_")
    metadata = zipfile.Path(wheel, f"ptxstep-{version}.dist-info/METADATA").read_text()
    required = re.findall(r"^Requires-Dist: (.*)", metadata, re.M)
    of_nvidia = [requirement for requirement in required if requirement.startswith("nvidia")]
    assert of_nvidia
    assert all("extra ==" in requirement for requirement in of_nvidia)


def test_the_installed_module_and_its_pytest_flag_work(environment, tmp_path):
    # This environment borrows NumPy, Triton and pytest from the one that runs the tests.
    examples = environment / "share/ptxstep/examples/triton"
    words = ["-B", "-m", "pytest", "--ptxstep", "-p", "no:cacheprovider", "-k", "softmax", examples]
    borrowed = {"PYTHONPATH": Path(pytest.__file__).parents[1], "HOME": tmp_path}
    assert "1 launch checked" in run(environment / "bin/python", *words, cwd=tmp_path, **borrowed)
    recorded = FIXTURES / "pytorch/overrun"
    words = ["replay", recorded, "--check", "--with", recorded.with_suffix(".py")]
    said = run(environment / "bin/ptxstep", *words, status=1, **borrowed)
    assert "compiled double" in said


def test_nvrtc_is_found_in_an_environment_that_is_not_activated(environment):
    real = Path(re.search(r" at ([^;]*)", diagnosis(BINARY, "nvrtc"))[1])
    (packages,) = environment.glob("lib/python3*/site-packages")
    folder = packages / "nvidia/cu13/lib"
    folder.mkdir(parents=True)
    for library in real.parent.glob("libnvrtc*.so*"):
        (folder / library.name).symlink_to(library)
    try:
        assert str(folder) in diagnosis(environment / "bin/ptxstep", "nvrtc", CUDA_HOME="")
    finally:
        shutil.rmtree(packages / "nvidia")


def test_without_nvrtc_the_advice_names_the_environment(environment, tmp_path):
    (environment / "bin/pip").touch()
    advice = diagnosis(environment / "bin/ptxstep", "nvrtc", PTXSTEP_CUDA_ROOT=tmp_path)
    assert f"{environment}/bin/pip install nvidia-cuda-nvrtc" in advice


def test_the_deb_declares_what_it_needs(deb):
    assert run("dpkg-deb", "--field", deb, "Version").strip() == run(BINARY, "--version").split()[1]
    assert "libc6 (>=" in run("dpkg-deb", "--field", deb, "Depends")
    assert "libzip" in run("dpkg-deb", "--field", deb, "Depends")
    contents = run("dpkg-deb", "--contents", deb).splitlines()
    assert all(" root/root " in line and " ./usr/" in line for line in contents)


def test_a_build_that_lacks_libraries_stops_with_the_command_to_run(tmp_path):
    nothing = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    said = run("cmake", "-S", ROOT, "-B", tmp_path, *nothing, status=1)
    assert "sudo apt-get install libfmt-dev" in said
