import sys

import pytest
from support.capture import capture, launches
from support.product import ROOT, assert_has, verdicts

pytestmark = pytest.mark.gpu

ON_FAULT = ["--on", "fault"]


def test_the_guilty_launch_is_named_and_not_the_last(ptxstep, program):
    said = capture(ptxstep, program("blamed_later"), "bad", options=ON_FAULT, status=3)
    assert "(store) faulted" in said
    assert "launched from program+0x" in said
    assert "warning" not in said
    (launch,) = launches(ptxstep)
    assert_has(launch, kernel="store", sequence=7, outcome="out-of-bounds")
    assert [line.split()[0] for line in launch["log"]] == ["allocate"] * 3 + ["launch"] * 7
    # The kernel had added 100 before it faulted.
    assert ptxstep.values("s", "arg1", "--before") == [7]
    for device in ("gpu", "cpu"):
        assert ptxstep.finding("replay", "s", "--device", device)["kind"] == "out-of-bounds"
    assert 16 in [buffer["bytes"] for buffer in launch["buffers"]]


@pytest.mark.parametrize("trigger", ["fault", "nan", "hang"])
def test_a_good_program_sets_nothing_off(ptxstep, program, trigger):
    assert "nothing was recorded" in capture(
        ptxstep, program("blamed_later"), options=["--on", trigger]
    )
    assert not (ptxstep.folder / "s").exists()


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("memory_kinds", ["-lcuda"]),
        ("launch_kinds", []),
        ("variables", []),
        ("driver_api", ["-lcuda"]),
        ("graph", []),
    ],
)
def test_watching_disturbs_no_program(ptxstep, program, source, options):
    assert "warning" not in capture(
        ptxstep, program(source, *options), options=["--on", "fault,hang"]
    )


@pytest.mark.parametrize("kind", ["misaligned", "assert", "trap"])
def test_every_kind_of_fault_is_caught(ptxstep, program, kind):
    capture(ptxstep, program("faults"), kind, options=ON_FAULT, status=3)
    assert ptxstep.finding("replay", "s")["kind"] == kind


def test_history_keeps_the_launches_before(ptxstep, program):
    capture(ptxstep, program("blamed_later"), "bad", options=[*ON_FAULT, "--history", 2], status=3)
    assert [launch["sequence"] for launch in launches(ptxstep)] == [5, 6, 7]
    assert verdicts(ptxstep.json("replay", "s", status=1)) == ["same", "same", "fault"]


@pytest.mark.parametrize("history", [0, 1])
def test_a_hang_is_recorded_and_the_program_ended(ptxstep, program, history):
    options = ["--on", "hang", "--timeout", 0.4, "--history", history]
    ptxstep("capture", "-o", "s", *options, "--", program("slow"), status=-9)
    assert_has(launches(ptxstep)[-1], sequence=1, outcome="hang")
    assert ptxstep.finding("replay", "s", "--timeout", 0.4)["kind"] == "hang"


def test_the_first_nan_is_caught(ptxstep, program):
    said = capture(ptxstep, program("makes_nan"), options=["--on", "nan"])
    assert "the type is f32, from the PTX" in said
    assert_has(launches(ptxstep)[0], kernel="normalize", sequence=5)
    assert_has(ptxstep.finding("replay", "s"), kind="nan", index=2, count=1)
    ptxstep.write("fixed.cu", "__global__ void normalize(float* out, const float*) { *out = 1; }")
    assert verdicts(ptxstep.json("replay", "s", "--with", "fixed.cu")) == ["fixed"]


def test_a_chain_follows_the_copies_between_launches(ptxstep, program):
    capture(ptxstep, program("makes_nan"))
    capture(ptxstep, program("makes_nan", "-DFACTOR=0.5f", name="gentle"), output="gentle.snap")
    source = ROOT / "tests/gpu/programs/makes_nan.cu"
    ptxstep("replay", "s", "--with", source, "-DFACTOR=0.5f", "--chain", "-o", "t", status=1)
    assert verdicts(ptxstep.json("diff", "gentle.snap", "t")) == ["same"] * 10


def test_a_graph_is_recorded_node_by_node_with_its_updates(ptxstep, program):
    assert "warning" not in capture(ptxstep, program("graph_nodes"))
    recorded = launches(ptxstep)
    assert [launch["kernel"] for launch in recorded] == [
        "graph_set",
        "through_workspace",
        "graph_copy",
    ] * 2
    assert [recorded[i]["parameters"][2]["value"] for i in (1, 4)] == ["1", "5"]
    assert ptxstep.values("s", "arg0", "--launch", 5, "--as", "i32") == [0x0107]
    for device in ("gpu", "cpu"):
        assert verdicts(ptxstep.json("replay", "s", "--device", device)) == ["same"] * 6


@pytest.mark.parametrize("options", [[], ON_FAULT])
def test_a_graph_that_keeps_a_freed_pointer(ptxstep, program, options):
    capture(ptxstep, program("graph_nodes"), "freed", options=options)
    finding = ptxstep.finding("replay", "s")
    assert_has(finding, kind="out-of-bounds", kernel="through_workspace")
    assert "node 1 of the graph" in finding["message"]
    assert "freed since the graph was made" in finding["message"]


def test_a_graph_that_keeps_its_workspace_is_clean(ptxstep, program):
    assert "nothing was recorded" in capture(ptxstep, program("graph_nodes"), options=ON_FAULT)


@pytest.mark.parametrize("options", [[], ON_FAULT])
def test_the_node_of_a_graph_that_faults_is_named(ptxstep, program, options):
    capture(ptxstep, program("graph_nodes"), "faulting", options=options, status=3)
    assert_has(
        launches(ptxstep)[-1], kernel="through_workspace", graph_node=1, outcome="out-of-bounds"
    )


TORCH_PROGRAM = """import torch
x = torch.randn(4096, 1024, device="cuda", dtype=torch.bfloat16)
y = (x @ x.T).relu()
z = {}
for _ in range(20):
    y = y + 1
torch.cuda.synchronize()
"""


@pytest.mark.parametrize(
    ("trigger", "line", "status", "kernel", "kind"),
    [
        ("fault", "x[torch.tensor([5000], device='cuda')]", 1, "index", "assert"),
        ("nan", "x.sqrt()", 0, "elementwise", "nan"),
    ],
)
def test_pytorch(ptxstep, trigger, line, status, kernel, kind):
    pytest.importorskip("torch")
    ptxstep.write("train.py", TORCH_PROGRAM.format(line))
    said = ptxstep(
        "capture", "-o", "s", "--on", trigger, "--", sys.executable, "train.py", status=status
    ).stderr
    assert "train.py:4 in <module>" in said
    finding = ptxstep.finding("replay", "s")
    assert finding["kind"] == kind
    assert kernel in finding["kernel"] or "gather" in finding["kernel"]
