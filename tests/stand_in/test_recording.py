"""Capture with no trigger. The program checks its own results."""

import pytest
from scenarios import STATUS_AFTER_FAULT, WATCH, assert_all_clear, blamed
from support.product import assert_has


@pytest.mark.parametrize("memory", ["legacy", "mapped", "freed", "pinned", "registered", "managed"])
def test_launches_are_recorded_and_replay_bit_for_bit(scenarios, memory):
    assert_has(scenarios.capture(f"count {memory}"), status="ok", findings=[])
    assert scenarios.kernels_in() == ["step", "step", "step", "check", "step"]
    assert scenarios.input_of(launch=3) == 3
    scenarios.assert_replays_exactly()


@pytest.mark.parametrize(
    ("words", "buffer", "value"),
    [("large", "arg0", 5000), ("variable", "variable", 5000), ("stored", "buf2", 3)],
)
def test_a_chosen_launch_has_what_earlier_ones_left(scenarios, words, buffer, value):
    assert_has(scenarios.capture(f"count {words}", "--kernel ^check"), status="ok")
    assert len(scenarios.kernels_in()) == 1
    assert scenarios.input_of(buffer) == value
    scenarios.assert_replays_exactly()


def test_a_recorded_launch_that_faults_is_the_last(scenarios):
    report = scenarios.capture("count fault", ending=STATUS_AFTER_FAULT)
    assert blamed(report) == [("check", "out-of-bounds")]
    assert scenarios.kernels_in() == ["step", "step", "step", "check"]
    scenarios.assert_fault_repeats("check")


def test_a_graph_is_recorded_as_its_nodes(scenarios):
    assert_has(scenarios.capture("graph"), status="ok")
    assert scenarios.kernels_in() == ["step", "check", "step"] * 3
    assert scenarios.input_of(launch=7) == 3
    scenarios.assert_replays_exactly()


def test_the_branches_of_a_graph_keep_their_order(scenarios):
    assert_has(scenarios.capture("forked_graph"), status="ok")
    assert scenarios.kernels_in() == ["step", "step", "step", "check"]
    assert [scenarios.input_of(buffer, launch=3) for buffer in ("arg0", "arg1")] == [2, 1]
    scenarios.assert_replays_exactly()


def test_a_changed_graph_is_recorded_as_it_ran(scenarios):
    assert_has(scenarios.capture("changed_graph"), status="ok")
    assert [scenarios.input_of(launch=number) for number in range(3)] == [0, 0, 0]
    assert len(scenarios.kernels_in()) == 3


def test_every_kind_of_node_takes_effect_once(scenarios):
    scenarios.capture("mixed_graph")
    steps = [number for number, name in enumerate(scenarios.kernels_in()) if name == "step"]
    assert [scenarios.input_of(launch=number) for number in steps] == [10, 0, 20, 10, 1, 20]


@pytest.mark.parametrize("launcher", ["", "thread"])
@pytest.mark.parametrize(
    ("options", "recorded"), [("--kernel wait", "wait_for_flag"), ("--kernel step", "step")]
)
def test_a_kernel_may_wait_for_a_later_launch(scenarios, launcher, options, recorded):
    scenarios.capture(f"wait_for_launch {launcher}", options)
    assert scenarios.kernels_in() == [recorded]


@pytest.mark.parametrize("launcher", ["", "thread"])
def test_a_recorded_kernel_may_wait_for_another_that_is_chosen(scenarios, launcher):
    report = scenarios.capture(f"wait_for_launch {launcher}")
    assert sorted(scenarios.kernels_in()) == ["step", "wait_for_flag"] or report["problems"]


@pytest.mark.parametrize("launcher", ["", "thread"])
def test_a_watched_kernel_may_wait_for_a_later_launch(scenarios, launcher):
    assert_all_clear(scenarios.capture(f"wait_for_launch {launcher}", WATCH))


def test_threads_that_launch_at_once_are_all_recorded(scenarios):
    assert_has(scenarios.capture("threads"), status="ok")
    assert sorted(scenarios.kernels_in()) == ["check"] + ["step"] * 100
    scenarios.assert_replays_exactly()


@pytest.mark.parametrize("call", ["release", "launch", "many_launches"])
def test_a_watched_kernel_may_wait_for_the_host(scenarios, call):
    assert_all_clear(scenarios.capture(f"wait_for_host {call}", WATCH))


@pytest.mark.parametrize("call", ["release", "launch"])
def test_a_recorded_kernel_may_wait_for_the_host(scenarios, call):
    scenarios.capture(f"wait_for_host {call}")
    assert scenarios.kernels_in()[0] == "wait_for_flag"


def test_textures_and_surfaces_are_recorded(scenarios):
    assert_has(scenarios.capture("image"), status="ok")
    launches = scenarios.ptxstep.json("show", "s")["launches"]
    assert [len(launch.get("textures", [])) for launch in launches] == [2, 2, 2, 0]
    assert not any(launch.get("gaps") for launch in launches)
    doubled = scenarios.ptxstep.values("s", "arg1", "--launch", 2, "--as", "i32[32]")
    assert list(doubled) == [2 * 19000 + lane for lane in range(32)]
    scenarios.assert_replays_exactly()
    assert scenarios.ptxstep.json("replay", "s", "--check", "--device", "cpu")["findings"] == []


def test_a_fault_is_caught_with_the_memory_behind_its_texture(scenarios):
    report = scenarios.capture("fetch fault", WATCH, ending=STATUS_AFTER_FAULT)
    scenarios.assert_caught(report, "fetch_and_check")


@pytest.mark.parametrize(
    "words",
    ["", "legacy", "too_early stream_waits", "record wrong_stream", "memset", "programmatic"],
)
def test_launches_that_nothing_orders_race(scenarios, words):
    scenarios.capture(f"stream_order {words}")
    report = scenarios.ptxstep.json("replay", "s", "--check", "--device", "cpu", status=1)
    assert [(each["kind"], each["launch"]) for each in report["findings"]] == [("race", 1)]


@pytest.mark.parametrize(
    "words",
    [
        "blocking legacy",
        "record stream_waits",
        "record relayed stream_waits",
        "record host_waits",
        "host_polls",
        "context",
        "download",
        "memset programmatic",
    ],
)
def test_ordered_launches_do_not_race(scenarios, words):
    scenarios.capture(f"stream_order {words}")
    assert scenarios.ptxstep.json("replay", "s", "--check", "--device", "cpu")["findings"] == []
