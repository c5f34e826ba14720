"""The stand-in and a real driver must agree on what capturing relies on."""

import pytest
from scenarios import STATUS_AFTER_FAULT


@pytest.mark.parametrize("scenario", ["ordering", "spoilt_capture", "closed_memory", "after_fault"])
def test_the_driver_behaves_as_modelled(scenarios, scenario):
    assert scenarios.run_alone(scenario) == 0, scenarios.errors()


@pytest.mark.parametrize(
    "scenario",
    [
        "count freed",
        "graph",
        "changed_graph",
        "forked_graph",
        "mixed_graph",
        "wait_for_launch",
        "threads",
    ],
)
def test_a_correct_scenario_is_correct_without_ptxstep(scenarios, scenario):
    assert scenarios.run_alone(scenario) == 0, scenarios.errors()


@pytest.mark.parametrize("scenario", ["count", "graph", "threads", "fork", "reset"])
def test_a_faulty_scenario_faults_without_ptxstep(scenarios, scenario):
    assert scenarios.run_alone(f"{scenario} fault") == STATUS_AFTER_FAULT, scenarios.errors()
