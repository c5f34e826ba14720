"""The injected library under ThreadSanitizer, on the stand-in driver."""

import signal
from pathlib import Path

import pytest
from scenarios import (
    IMPATIENT_WATCH,
    STAND_IN,
    STATUS_AFTER_FAULT,
    WATCH,
    Scenarios,
    assert_all_clear,
    assert_cut_short,
    blamed,
)

GUEST = STAND_IN / "libptxstep_inject_tsan.so"
SUPPRESSIONS = Path(__file__).with_name("thread_sanitizer.txt")


@pytest.fixture
def sanitized(tmp_path, kernels):
    """Reports go to files, so that those of a process that is killed count too."""
    if not GUEST.exists():
        pytest.skip("this build has no ThreadSanitizer")
    options = f"log_path={tmp_path}/race suppressions={SUPPRESSIONS} atexit_sleep_ms=0"
    # The guest's watchdog may end before the process does, and nobody joins it.
    options += " report_thread_leaks=0"
    # Older runtimes cannot cope with the widest random layouts of addresses, nor with an auditor.
    launcher = ["setarch", "-R", "env", "-u", "LD_AUDIT"]
    launcher += [f"CUDA_INJECTION64_PATH={GUEST}", f"TSAN_OPTIONS={options}"]
    with Scenarios(tmp_path, [*launcher, STAND_IN / "scenarios_tsan", kernels], STAND_IN) as runs:
        yield runs
    reports = "".join(path.read_text() for path in tmp_path.glob("race.*"))
    assert not reports, reports


@pytest.mark.parametrize(
    ("scenario", "launches"),
    [("threads", 101), ("fork", 3), ("forked_graph", 4), ("wait_for_launch thread", 2)],
)
def test_recording(sanitized, scenario, launches):
    sanitized.capture(scenario)
    assert len(sanitized.kernels_in()) == launches


@pytest.mark.parametrize("scenario", ["threads", "fork", "reset", "wait_for_launch thread"])
def test_watching(sanitized, scenario):
    assert_all_clear(sanitized.capture(scenario, WATCH))


@pytest.mark.parametrize("scenario", ["threads", "fork", "reset", "graph", "count freed _exit"])
def test_faulting(sanitized, scenario):
    report = sanitized.capture(f"{scenario} fault", WATCH, STATUS_AFTER_FAULT)
    assert blamed(report) == [("check", "out-of-bounds")]


def test_hanging(sanitized):
    report = sanitized.capture("hang", IMPATIENT_WATCH, -signal.SIGKILL)
    assert blamed(report) == [("wait_for_flag", "hang")]


def test_the_program_killed(sanitized):
    assert_cut_short(sanitized.capture("killed", WATCH, -signal.SIGKILL))


@pytest.mark.parametrize("options", ["", WATCH])
def test_the_supervisor_killed(sanitized, options):
    assert sanitized.status_without_supervisor("threads pause fault", options) == STATUS_AFTER_FAULT
