"""Forks, signals, kills, and whatever else may cut a watch short."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from scenarios import (
    STATUS_AFTER_FAULT,
    WATCH,
    assert_all_clear,
    assert_cut_short,
    blamed,
    has_ended,
)
from support.product import assert_has


def test_a_forked_child_does_not_disturb_a_recording(scenarios):
    assert_has(scenarios.capture("fork"), status="ok")
    assert scenarios.kernels_in() == ["step", "step", "check"]
    scenarios.assert_replays_exactly()


def test_a_forked_child_does_not_end_the_watch(scenarios):
    scenarios.assert_caught(scenarios.capture("fork fault", WATCH, STATUS_AFTER_FAULT))


def test_a_child_that_outlives_the_program_is_not_waited_for(scenarios):
    assert_all_clear(scenarios.capture("fork daemon", WATCH))
    scenarios.let_go()
    assert scenarios.wait_for("released")


def test_a_recording_does_not_pass_for_whole_after_cupti_is_finalized(scenarios):
    report = scenarios.capture("finalize")
    if scenarios.kernels_in() != ["step", "step", "check"]:
        assert_cut_short(report)
        assert scenarios.ptxstep("replay", "s", status=(1, 2)).returncode != 0


def test_a_watch_is_not_all_clear_after_cupti_is_finalized(scenarios):
    report = scenarios.capture("finalize fault", WATCH, STATUS_AFTER_FAULT)
    assert report["status"] != "ok"
    assert blamed(report) in ([], [("check", "out-of-bounds")])


@pytest.fixture(params=["full", "broken pipe"])
def unwritable(request):
    if request.param == "full":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, descriptor = os.pipe()
        os.close(reader)
    yield descriptor
    os.close(descriptor)


def test_a_fault_is_caught_though_nothing_can_be_printed(scenarios, unwritable):
    report = scenarios.capture("count fault", WATCH, STATUS_AFTER_FAULT, stderr=unwritable)
    scenarios.assert_caught(report)


def test_a_recording_that_stops_is_unfinished_though_nothing_can_be_printed(scenarios, unwritable):
    assert_cut_short(scenarios.capture("mixed_graph", "--budget 1K", stderr=unwritable))
    assert scenarios.ptxstep.json("show", "s", status=(0, 2))["finished"] is False


def test_an_unfinished_recording_replaces_nothing_and_is_named(scenarios):
    scenarios.capture("count")
    whole = scenarios.kernels_in()
    report = scenarios.capture("mixed_graph", "--budget 1K --force")
    assert [Path(each).name for each in report["snapshots"]] == ["s.unfinished"]
    assert scenarios.kernels_in() == whole


def test_a_program_that_is_killed_is_not_all_clear(scenarios):
    assert_cut_short(scenarios.capture("killed", WATCH, -signal.SIGKILL))


def test_what_was_recorded_outlives_the_program(scenarios):
    capture = scenarios.start_capture("count pause")
    os.kill(scenarios.wait_for_pause(capture), signal.SIGKILL)
    scenarios.report_of(capture, -signal.SIGKILL)
    assert scenarios.kernels_in() == ["step", "step", "step", "check"]
    assert scenarios.input_of(launch=2) == 2


@pytest.mark.parametrize("options", ["", WATCH])
def test_the_program_goes_on_when_the_supervisor_is_killed(scenarios, options):
    assert scenarios.status_without_supervisor("count pause fault", options) == STATUS_AFTER_FAULT


def test_the_snapshot_survives_a_launcher_that_terminates_the_held_program(scenarios):
    capture = scenarios.start_capture("count large pause fault", WATCH)
    program = scenarios.wait_for_pause(capture)
    # While the supervisor cannot answer, the failing call is sure to be held.
    capture.send_signal(signal.SIGSTOP)
    scenarios.let_go()
    time.sleep(0.5)
    assert not has_ended(program)
    os.kill(program, signal.SIGTERM)
    time.sleep(0.1)
    capture.send_signal(signal.SIGCONT)
    scenarios.assert_caught(scenarios.report_of(capture, -signal.SIGTERM))


def test_a_schedulers_warning_reaches_the_program(scenarios):
    capture = scenarios.start_capture("warned", WATCH)
    scenarios.wait_for_pause(capture)
    capture.send_signal(signal.SIGUSR1)
    assert_all_clear(scenarios.report_of(capture))


def test_the_exit_status_is_kept_though_children_were_ignored(scenarios):
    def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    report = scenarios.capture("count fault", WATCH, STATUS_AFTER_FAULT, preexec_fn=ignore_children)
    scenarios.assert_caught(report)


def test_a_program_whose_libraries_have_much_thread_local_storage_starts(scenarios):
    # With an auditor, the loader sizes that storage before it has seen the program's libraries.
    source = '__thread char room[8192] __attribute__((tls_model("initial-exec")));'
    source += "char* use_room() { return room; }"
    library = scenarios.folder / "libroom.so"
    compiler = ["g++", "-shared", "-fPIC", "-o", library, "-xc++", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)
    scenarios.program = ["env", f"LD_PRELOAD={library}", *scenarios.program]
    assert scenarios.run_alone("count") == 0
    assert_all_clear(scenarios.capture("count", WATCH))
