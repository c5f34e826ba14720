import functools
import itertools
import json
import os
import subprocess

import pytest
from support.product import BINARY, COMPILE_CACHE, Product

SKIPPED_EXIT_STATUS = 77
IS_SANITIZED = os.environ.get("PTXSTEP_SANITIZED") == "ON"


@functools.cache
def has_gpu():
    doctor = subprocess.run([BINARY, "doctor", "--json"], capture_output=True, check=False)
    return any(part["part"] == "gpu:0" for part in json.loads(doctor.stdout)["parts"])


def pytest_collection_modifyitems(items):
    if not IS_SANITIZED:
        return
    sampled = [item for item in items if item.get_closest_marker("sampled")]
    for _, cases in itertools.groupby(sampled, key=lambda item: item.function):
        for number, case in enumerate(cases):
            if number % 4 != 0:
                case.add_marker(pytest.mark.skip("the sanitizers run a sample of these cases"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")
    if item.get_closest_marker("alone") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("it needs the GPU to itself")
    if IS_SANITIZED and item.get_closest_marker("heavy"):
        pytest.skip("it takes too long under the sanitizers")


def pytest_sessionfinish(session, exitstatus):
    # CTest would show a file whose tests were all skipped as passed.
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter")
    if (
        exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        and outcomes
        and "skipped" in outcomes.stats
        and "passed" not in outcomes.stats
    ):
        session.exitstatus = SKIPPED_EXIT_STATUS


@pytest.fixture(scope="session")
def compile_cache():
    return COMPILE_CACHE


@pytest.fixture
def ptxstep(tmp_path, compile_cache, request):
    """The product in a folder of its own, on the GPU for tests so marked and else on the CPU."""
    device = "gpu" if request.node.get_closest_marker("gpu") else "cpu"
    return Product(tmp_path, device, {"PTXSTEP_CACHE_DIR": str(compile_cache)})
