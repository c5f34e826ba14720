import pytest
from support.capture import capture, launches
from support.product import verdicts

pytestmark = pytest.mark.gpu


def test_cub_and_thrust_replay_on_the_cpu_bit_for_bit(ptxstep, program):
    assert "warning" not in capture(ptxstep, program("device_algorithms"))
    count = len(launches(ptxstep))
    assert count > 30
    assert verdicts(ptxstep.json("replay", "s", "--device", "cpu")) == ["same"] * count
    findings = ptxstep.json("replay", "s", "--check", "--device", "cpu", status=(0, 1))["findings"]
    # CUB 3.0.1 has this race, which https://github.com/NVIDIA/cccl/pull/5456 mends.
    for finding in findings:
        assert "DeviceMergeSortMergeKernel" in finding["kernel"]
        assert "has not yet run griddepcontrol.wait" in finding["message"]
