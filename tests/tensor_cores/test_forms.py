"""Every form of the matrix instructions gives the bits that it gave on an H100."""

from pathlib import Path

import pytest
from tensor_cores import kernels, warp_cases, warpgroup_cases

LINES = Path(__file__).with_name("h100.txt").read_text().splitlines()
RECORDED = {name: digest for digest, name in (line.split(" ", 1) for line in LINES)}
CASES = [
    case for case in warp_cases.candidates() + warpgroup_cases.candidates() if case.name in RECORDED
]


def test_every_recording_has_its_case():
    assert [case.name for case in CASES] == list(RECORDED)


@pytest.mark.parametrize("group", sorted({case.group for case in CASES}))
def test_the_cpu_gives_the_gpus_bits(ptxstep, group):
    outputs = {}
    for batch in kernels.batches([case for case in CASES if case.group == group]):
        outputs |= kernels.run(ptxstep, batch)
    assert [name for name in outputs if kernels.digest(outputs[name]) != RECORDED[name]] == []
