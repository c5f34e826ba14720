"""--on nan, --on inf and --ignore in a program with no framework."""

import pytest
from support.product import assert_has


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("--on inf", "grow"),
        ("--on nan", "cancel"),
        ("--on nan,inf", "grow"),
        ("--on nan,inf --ignore ^gr", "cancel"),
    ],
)
def test_the_launch_that_made_it_is_blamed(scenarios, options, kernel):
    [finding] = scenarios.capture("overflow", options)["findings"]
    assert_has(finding, kind="nan", kernel=kernel, index=9)
    assert (finding.get("cause") == "infinity") == (kernel == "grow")
    assert scenarios.ptxstep.finding("replay", "s")["kernel"] == kernel


def test_an_ignored_kernel_is_no_finding(scenarios):
    assert scenarios.capture("overflow", "--on nan --ignore cancel")["findings"] == []


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_an_infinity_is_shrunk_and_swept(scenarios, device):
    scenarios.capture("overflow", "--on inf")
    scenarios.ptxstep("shrink", "s", "-o", "small", "--device", device, status=(0, 1))
    finding = scenarios.ptxstep.finding("replay", "small", "--check", "--device", "cpu")
    assert finding["thread"] == [9, 0, 0]
    assert "under every setting" in scenarios.ptxstep("sweep", "s", status=1).stdout
