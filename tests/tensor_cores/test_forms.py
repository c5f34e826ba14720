"""Every form of the matrix instructions gives the bits that it gave on an H100."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tensor_cores import kernels, warp_cases, warpgroup_cases

LINES = Path(__file__).with_name("h100.txt").read_text().splitlines()
RECORDED = {name: digest for digest, name in (line.split(" ", 1) for line in LINES)}
CASES = [
    case for case in warp_cases.candidates() + warpgroup_cases.candidates() if case.name in RECORDED
]


def test_every_recording_has_its_case():
    assert [case.name for case in CASES] == list(RECORDED)


@pytest.mark.sampled
@pytest.mark.parametrize("group", sorted({case.group for case in CASES}))
def test_the_cpu_gives_the_gpus_bits(ptxstep, group):
    outputs = {}
    for batch in kernels.batches([case for case in CASES if case.group == group]):
        outputs |= kernels.run(ptxstep, batch)
    assert [name for name in outputs if kernels.digest(outputs[name]) != RECORDED[name]] == []


ROUNDED = [case for case in CASES if case.kinds[0] in ("f16", "bf16", "tf32", "e4m3", "e5m2")]
PARTS = 28


@pytest.mark.gpu
@pytest.mark.skipif("PTXSTEP_CAMPAIGN" not in os.environ, reason="it takes minutes of CPU time")
@pytest.mark.parametrize("part", range(PARTS))
def test_a_million_sums_of_each_form_give_the_gpus_bits(ptxstep, part):
    bytes_of_a_million = 4 * 2**20
    cases = [
        replace(case, trials=-(-bytes_of_a_million // case.out_bytes))
        for case in ROUNDED[part::PARTS]
    ]
    on_gpu = kernels.run(ptxstep, cases)
    ptxstep.device = "cpu"
    on_cpu = kernels.run(ptxstep, cases)
    shutil.rmtree(ptxstep.folder / "saved")
    assert [name for name in on_gpu if not np.array_equal(on_gpu[name], on_cpu[name])] == []
