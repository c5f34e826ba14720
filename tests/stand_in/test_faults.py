"""--on fault. A kernel here faults only on the very input that it had in the program."""

import signal

import pytest
from scenarios import PATIENCE_SECONDS, STATUS_AFTER_FAULT, WATCH, assert_all_clear, blamed

# A small launch can be copied beforehand. A large one must be read after the fault.
both_sizes = pytest.mark.parametrize("size", ["small", "large"])


def catch(scenarios, scenario, ending=STATUS_AFTER_FAULT):
    return scenarios.capture(f"{scenario} fault", "--on fault", ending)


def run_again(scenarios, report):
    """Runs the command that the report offers, and returns its snapshot."""
    before = set(scenarios.folder.iterdir())
    rerun = scenarios.start(["sh", "-c", report["rerun"]])
    assert rerun.wait(PATIENCE_SECONDS) == STATUS_AFTER_FAULT, scenarios.errors()
    (snapshot,) = set(scenarios.folder.iterdir()) - before
    return snapshot


def count_at_fault(words):
    return 5000 if "large" in words or "variable" in words else 3


@pytest.mark.parametrize(
    "scenario",
    [
        "count",
        "count large mapped",
        "count large freed",
        "count variable",
        "count unwaited",
        "graph",
        "mixed_graph",
        "threads",
    ],
)
def test_a_correct_program_is_left_alone(scenarios, scenario):
    assert_all_clear(scenarios.capture(scenario, WATCH))
    assert not (scenarios.folder / "s").exists()


@both_sizes
@pytest.mark.parametrize(
    "memory", ["plain", "mapped", "pool", "own_pool", "freed", "pinned", "registered", "managed"]
)
def test_each_kind_of_memory_is_saved(scenarios, memory, size):
    scenarios.assert_caught(catch(scenarios, f"count {memory} {size}"))
    assert scenarios.input_of() == count_at_fault(size)
    assert scenarios.ptxstep.json("show", "s")["launches"][0]["sequence"] == count_at_fault(size)


@both_sizes
def test_variables_are_saved_as_thousands_of_launches_left_them(scenarios, size):
    scenarios.assert_caught(catch(scenarios, f"count variable {size}"), "check_variable")
    assert scenarios.input_of("variable") == 5000


@pytest.mark.parametrize("words", ["", "legacy", "written"])
def test_a_constant_replays_with_its_value_whether_or_not_it_was_written(scenarios, words):
    scenarios.assert_caught(catch(scenarios, f"constant {words}"), "check_constant")
    assert scenarios.ptxstep.json("show", "s")["launches"][0]["sequence"] == 6003
    saved = scenarios.ptxstep.values("s", "constant", "--before", "--as", "i32[1]")
    assert list(saved) == [9 if words == "written" else 7]


@both_sizes
def test_pointers_that_kernels_stored_are_followed(scenarios, size):
    scenarios.assert_caught(catch(scenarios, f"count stored {size}"), "check_through")


@both_sizes
@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("_exit", STATUS_AFTER_FAULT),
        ("abort", -signal.SIGABRT),
        ("poll legacy _exit", STATUS_AFTER_FAULT),
        ("unwaited", 0),
    ],
)
def test_the_fault_is_saved_however_the_program_ends(scenarios, words, ending, size):
    scenarios.assert_caught(catch(scenarios, f"count {words} {size}", ending))
    assert scenarios.input_of() == count_at_fault(size)


def test_a_small_launch_that_overwrites_its_input_is_saved_as_it_began(scenarios):
    scenarios.assert_caught(catch(scenarios, "count overwrite"), "step_and_check")
    assert scenarios.input_of() == 3


def test_a_large_launch_that_overwrites_its_input_is_recorded_by_a_second_run(scenarios):
    report = catch(scenarios, "count overwrite large")
    assert report["status"] != "ok"
    assert scenarios.input_of() == 5001
    snapshot = run_again(scenarios, report)
    assert scenarios.kernels_in(snapshot) == ["step_and_check"]
    assert scenarios.input_of(snapshot=snapshot) == 5000
    scenarios.assert_fault_repeats("step_and_check", snapshot)


@both_sizes
@pytest.mark.parametrize(("guilty", "kernel"), [("older", "wait_and_check"), ("newer", "check")])
def test_of_two_launches_in_flight_the_guilty_one_is_found(scenarios, guilty, kernel, size):
    scenarios.assert_caught(catch(scenarios, f"two_streams {guilty} {size}"), kernel)


@both_sizes
def test_of_two_launches_that_would_both_fault_neither_is_blamed(scenarios, size):
    report = catch(scenarios, f"two_streams older newer {size}")
    assert report["status"] != "ok"
    assert blamed(report) == []
    assert sorted(suspect["kernel"] for suspect in report["suspects"]) == [
        "check",
        "wait_and_check",
    ]


def test_a_fault_is_found_while_other_threads_launch(scenarios):
    scenarios.assert_caught(catch(scenarios, "threads"))


def test_the_guilty_node_of_a_graph_is_found(scenarios):
    report = catch(scenarios, "graph")
    scenarios.assert_caught(report)
    assert scenarios.input_of(launch=report["findings"][0]["launch"]) == 3


def test_a_node_that_faults_only_without_those_before_it_is_proved_by_a_second_run(scenarios):
    # It would do that too if an earlier node had faulted before making its inputs.
    report = catch(scenarios, "graph large")
    assert blamed(report) == []
    assert [each["kernel"] for each in report["suspects"] if each["fails_again"]] == ["check"]
    snapshot = run_again(scenarios, report)
    assert scenarios.kernels_in(snapshot) == ["step", "check"]
    scenarios.assert_fault_repeats("check", snapshot)


def test_a_node_that_never_ran_is_not_blamed_for_lacking_its_inputs(scenarios):
    report = catch(scenarios, "misleading_graph")
    assert blamed(report) == []
    scenarios.assert_fault_repeats("step_and_check", run_again(scenarios, report))


@pytest.mark.parametrize("scenario", ["free_before_fault", "successive_threads"])
def test_a_slow_launch_is_blamed_whatever_the_host_does_meanwhile(scenarios, scenario):
    scenarios.assert_caught(catch(scenarios, scenario), "wait_and_check")
