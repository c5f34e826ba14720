"""--on hang."""

import signal

import pytest
from scenarios import IMPATIENT_WATCH, STATUS_AFTER_FAULT, assert_all_clear, blamed
from support.product import assert_has


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_hung_program_is_killed_and_its_launch_recorded(scenarios, size):
    report = scenarios.capture(f"hang {size}", IMPATIENT_WATCH, -signal.SIGKILL)
    assert blamed(report) == [("wait_for_flag", "hang")]
    assert scenarios.input_of("arg1") == 1
    replayed = scenarios.ptxstep.finding("replay", "s", "--timeout", 0.2)
    assert_has(replayed, kernel="wait_for_flag", kind="hang")


@pytest.mark.parametrize("scenario", ["long_queue", "slow_host_function"])
def test_time_in_the_queue_is_no_hang(scenarios, scenario):
    assert_all_clear(scenarios.capture(scenario, IMPATIENT_WATCH))


@pytest.mark.parametrize("scenario", ["slow_collective", "slow_peer"])
def test_waiting_for_another_process_is_no_hang(scenarios, scenario):
    assert_has(scenarios.capture(scenario, IMPATIENT_WATCH), findings=[], snapshots=[])


def test_a_context_may_be_reset(scenarios):
    assert_all_clear(scenarios.capture("reset idle", IMPATIENT_WATCH))


def test_the_watch_goes_on_after_a_reset(scenarios):
    scenarios.assert_caught(scenarios.capture("reset fault", IMPATIENT_WATCH, STATUS_AFTER_FAULT))
