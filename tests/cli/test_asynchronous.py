"""Asynchronous copies and mbarriers, against what an H100 did with the same kernels."""

import numpy as np
import pytest
from support.asynchronous.case import HEADER
from support.asynchronous.recording import all_cases, read_recording
from support.product import FIXTURES

CASES = {case.name: case for case in all_cases()}
RECORDS = read_recording(FIXTURES / "asynchronous" / "h100.json.xz")
FAULTY = [case for case in CASES.values() if case.fault]


def recorded_bytes(case, key):
    return np.frombuffer(bytes.fromhex(RECORDS[case.name][key]), np.uint8)


def spec_of(ptxstep, cases, change_map=lambda words: words):
    """One launch and one buffer for each case."""
    kernels, buffers, launches = {}, {}, []
    for i, case in enumerate(cases):
        name = f"data{i}"
        buffers[name] = {"file": ptxstep.write(f"{name}.npy", case.data)}
        address = {"buffer": name, "offset": case.tensor_map.offset if case.tensor_map else 0}
        words = change_map(recorded_bytes(case, "map").view(np.uint64).tolist())
        launch = {
            "kernel": kernels.setdefault(case.kernel("NAME"), f"k{i}"),
            "grid": case.blocks,
            "block": case.threads,
            "args": [{"struct": [address, {"u64": words}], "align": 64}, {"buffer": name}],
        }
        launches.append(launch | ({"cluster": case.blocks} if case.blocks > 1 else {}))
    text = HEADER + "".join(kernel.replace("NAME", name) for kernel, name in kernels.items())
    source = ptxstep.write("cases.ptx", text)
    return ptxstep.write("cases.json", {"source": source, "buffers": buffers, "launches": launches})


def test_the_cases_that_should_fault_are_those_that_failed_on_the_gpu():
    assert RECORDS.keys() == CASES.keys()
    failed = {name for name, record in RECORDS.items() if "error" in record}
    assert failed == {case.name for case in FAULTY}


@pytest.mark.sampled
@pytest.mark.parametrize("in_cluster", [False, True])
@pytest.mark.parametrize("has_map", [False, True])
def test_each_case_leaves_the_bytes_that_it_did_on_the_gpu(ptxstep, in_cluster, has_map):
    cases = [
        case
        for case in CASES.values()
        if not case.fault and (case.blocks > 1, bool(case.tensor_map)) == (in_cluster, has_map)
    ]
    outputs = ptxstep.outputs("run", spec_of(ptxstep, cases))
    wrong = []
    for i, case in enumerate(cases):
        found = outputs[f"data{i}"].view(np.uint32)
        expected = (case.data ^ recorded_bytes(case, "change")).view(np.uint32)
        for word in np.flatnonzero(found != expected)[:1]:
            wrong.append(f"{case.name}: byte {4 * word}: {found[word]:#x}, not {expected[word]:#x}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case.name)
def test_what_failed_on_the_gpu_is_a_finding(ptxstep, case):
    assert case.fault in ptxstep.finding("run", spec_of(ptxstep, [case]))["message"]


@pytest.mark.parametrize(
    ("word", "bits", "cause"),
    [(0, 3 << 11, "fields that"), (0, 1 << 19, "bits set"), (14, 1 << 63, "bits set")],
)
def test_a_tensor_map_that_is_not_understood_is_refused(ptxstep, word, bits, cause):
    def with_bits(words):
        words[word] |= bits
        return words

    spec = spec_of(ptxstep, [CASES["tile load 1"]], with_bits)
    assert f"cannot use a tensor map with {cause}" in ptxstep.error("run", spec)
