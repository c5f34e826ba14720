"""`step` with no GPU, on what tests/gpu/test_step_on_gpu.py recorded on an H100."""

import re
import shutil
import struct

import numpy as np
import pytest
from support.checking import line_of
from support.product import FIXTURES, ROOT, assert_has
from support.snapshot_format import Reader
from support.stepping import BUILDS, DEVICES, assert_blames, divergence, notes, record, step

TRACES = FIXTURES / "traces"
ON_CPU = ("--device", "cpu")


@pytest.mark.parametrize("kernel", ["exact", "approximate"])
def test_code_that_the_cpu_models_does_not_diverge(ptxstep, kernel):
    assert step(ptxstep, TRACES / kernel, *ON_CPU, status=0)["findings"] == []


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("twice_inverted", "approximate"),
        ("atomics", "atomics"),
        ("tickets", "atomics"),
        ("race", "race"),
        ("timing", "unspecified"),
    ],
)
def test_each_difference_gets_its_class(ptxstep, kernel, cause):
    trace = TRACES / kernel.replace("_", "-")
    assert_blames(divergence(ptxstep, trace, *ON_CPU), DEVICES, kernel, cause)
    step(ptxstep, trace, *ON_CPU, "--unexplained", status=1 if cause == "race" else 0)


def test_unwritten_shared_memory_is_named(ptxstep):
    # The H100 happened to find zeros there, as the CPU does. Any other value is as likely.
    shutil.copytree(TRACES / "unwritten", ptxstep.folder / "a")
    forged = Reader(ptxstep.folder / "a")
    (out,) = forged.of_type("outcome")[-1]["changed"]
    out["contents"] = forged.store(np.float32([1] * 20 + [7] * 44).tobytes())
    forged.rewrite()
    assert_blames(divergence(ptxstep, "a", *ON_CPU), DEVICES, "unwritten", "unwritten")


def test_both_results_are_given_with_their_distance(ptxstep):
    finding = divergence(ptxstep, TRACES / "twice-inverted", *ON_CPU)
    thread = finding["block"][0] * 64 + finding["thread"][0]
    number = ptxstep.values(TRACES / "twice-inverted", "in")[thread]
    for side in finding["sides"]:
        assert float(side["operands"][0]) == pytest.approx(1 / number, rel=2**-21)
        assert float(side["result"]) == pytest.approx(number, rel=2**-21)
        assert int(side["bits"], 16) == np.float32(side["result"]).view(np.uint32)
    first, second = (int(side["bits"], 16) for side in finding["sides"])
    assert finding["ulp"] == abs(first - second) != 0


def test_a_store_that_races_with_atomics_is_not_excused_by_their_order(ptxstep):
    assert divergence(ptxstep, TRACES / "cleared-late", *ON_CPU)["cause"] == "race"


@pytest.mark.parametrize(
    ("kernel", "kind", "block", "thread"),
    [("wild", "out-of-bounds", 2, 9), ("misaligned", "misaligned", 1, 40)],
)
def test_a_fault_has_its_thread_and_the_steps_to_it(ptxstep, kernel, kind, block, thread):
    finding = step(ptxstep, TRACES / kernel, *ON_CPU)["findings"][0]
    place = {"line": line_of(DEVICES, kernel), "block": [block, 0, 0], "thread": [thread, 0, 0]}
    assert_has(finding, kind=kind, **place)
    assert finding["steps"]


def test_a_fault_on_the_gpu_alone_is_followed_to_its_cause(ptxstep):
    cause, fault = step(ptxstep, TRACES / "wild-on-gpu", *ON_CPU)["findings"]
    assert_blames(cause, DEVICES, "now", "unspecified", thread=[9, 0, 0])
    assert_has(fault, line=line_of(DEVICES, "wild on a GPU"), block=[2, 0, 0])


def test_a_wrong_instruction_is_found_beyond_an_approximate_one(ptxstep):
    finding = divergence(ptxstep, TRACES / "wrong-after-approximate", *ON_CPU, "--unexplained")
    assert_blames(finding, DEVICES, "beyond", "unexplained")


@pytest.mark.parametrize("snapshot", [TRACES / "lost-abs", FIXTURES / "sweep/wrong-cubin"])
def test_a_binary_that_disagrees_with_its_ptx_is_found_with_no_trace(ptxstep, snapshot):
    cause, difference = step(ptxstep, snapshot, *ON_CPU)["findings"]
    assert_has(cause, kind="divergence", cause="unexplained")
    assert_has(difference, kind="difference", index=0, count=10)


def test_a_binary_that_agrees_with_its_ptx_is_clean(ptxstep):
    step(ptxstep, FIXTURES / "sweep/right-cubin", *ON_CPU, status=0)


def test_a_light_trace_says_so(ptxstep):
    # With .ftz the CPU does not fuse the sum as the H100 did. The trace needs the same offsets.
    shutil.copytree(TRACES / "light", ptxstep.folder / "a")
    forged = Reader(ptxstep.folder / "a")
    (code,) = forged.of_type("code")
    text = forged.blob(code["ptx"])
    code["ptx"] = forged.store(text.replace(b"add.f32 \t%f5, %f3, %f4", b"add.ftz.f32%f5,%f3,%f4"))
    forged.rewrite()
    report = step(ptxstep, "a", *ON_CPU)
    assert_blames(report["findings"][0], DEVICES, "light", "fused-multiply-add")
    assert "holds a light trace" in notes(report)


def with_identity(ptxstep, identity):
    """The H100's fused results, with another step between the multiply and the sum.

    ptxas removes each of these steps, and so emits the same machine code.
    """
    shutil.copytree(TRACES / "fused-from-afar", ptxstep.folder / "a")
    forged = Reader(ptxstep.folder / "a")
    (code,) = forged.of_type("code")
    text = forged.blob(code["ptx"]).decode()
    kernel = re.search(r"\.visible \.entry fused_from_afar.*?^\}", text, re.S | re.M)[0]
    kernel, count = re.subn(r"\w+\.\w+ t, t, \w;", identity, kernel)
    assert count == 1
    files = re.findall(r"\.file.*\n", text)
    header = text[: text.index(".address_size 64")] + ".address_size 64\n"
    code["ptx"] = forged.store("\n".join([header, kernel, *files]).encode())
    forged.rewrite()
    return "a"


def test_fusing_across_an_identity_that_the_cpu_knows_does_not_diverge(ptxstep):
    snapshot = with_identity(ptxstep, "or.b32 t, t, 0;")
    assert step(ptxstep, snapshot, *ON_CPU, status=0)["findings"] == []


def test_fusing_that_the_cpu_does_not_foresee_is_explained(ptxstep):
    snapshot = with_identity(ptxstep, "max.f32 t, t, t;")
    assert divergence(ptxstep, snapshot, *ON_CPU)["cause"] == "fused-multiply-add"


def test_code_with_no_ptx_is_not_called_clean(ptxstep):
    assert "PTX" in step(ptxstep, TRACES / "no-ptx", *ON_CPU, status=2)["message"]


def test_a_trace_of_nonsense_is_refused(ptxstep):
    shutil.copytree(TRACES / "timing", ptxstep.folder / "a")
    forged = Reader(ptxstep.folder / "a")
    (threads,) = forged.of_type("outcome")[0]["trace"]["threads"]
    threads["records"] = forged.store(struct.pack("<IBBHQ", 2**31, 4, 9, 0, 1) * 100)
    forged.rewrite()
    assert "the trace does not fit the kernel's code" in ptxstep.error("step", "a", *ON_CPU)


@pytest.mark.heavy
def test_a_large_launch_keeps_the_steps_of_chosen_blocks(ptxstep):
    record(ptxstep, BUILDS, "reduce", 8192, 64, name="plain")
    ptxstep("replay", "plain", "--trace", "--trace-block", "2", "-o", "a")
    report = ptxstep.json("replay", "a", "--trace", "-o", "b", "-DWRONG=1", status=1)
    assert "the trace holds the steps of 2 of 8192 blocks" in notes(report)
    finding = divergence(ptxstep, "a", "b", "--device", "gpu:99")
    assert_blames(finding, BUILDS, "reduce", "code", block=[2, 0, 0], thread=[37, 0, 0])


@pytest.mark.heavy
def test_the_walk_through_shows_what_is_printed(ptxstep):
    shutil.copytree(TRACES / "smooth", ptxstep.folder / "h100.snap")
    shutil.copytree(TRACES / "twice-inverted", ptxstep.folder / "rcp.snap")
    ptxstep("run", ROOT / "examples/step/mean.json", "-o", "old.snap", *ON_CPU)
    edited = ROOT / "examples/step/mean_edited.cu"
    ptxstep("replay", "old.snap", "--with", edited, "-o", "new.snap", *ON_CPU, status=1)
    page = (ROOT / "docs/step.md").read_text()
    sessions = re.findall(r"^\$ ptxstep (.*)\n((?:(?!```|\$ ).*\n)*)", page, re.M)
    assert len(sessions) == 5
    for command, shown in sessions:
        printed = ptxstep(*command.split(), status=(0, 1)).stdout
        assert re.fullmatch(".*".join(map(re.escape, shown.split("…\n"))), printed, re.S), printed
