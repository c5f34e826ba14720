import pytest
from support.capture import capture, launches
from support.product import verdicts

pytestmark = pytest.mark.gpu

ON_FAULT = ["--on", "fault"]


@pytest.fixture
def awkward(program):
    return program("awkward", "-lcuda")


def test_pointers_that_the_host_stored_are_followed(ptxstep, awkward):
    said = capture(ptxstep, awkward, "pointer-table", options=ON_FAULT, status=3)
    assert "warning" not in said
    assert [buffer["bytes"] for buffer in launches(ptxstep)[0]["buffers"]] == [8, 4]
    assert ptxstep.finding("replay", "s")["kind"] == "assert"


def test_a_backup_has_every_small_change(ptxstep, awkward):
    capture(ptxstep, awkward, "slow-changes", options=ON_FAULT, status=3)
    expected = [i + (i > 1000 and i % 1000 == 2) for i in range(100_003)]
    assert ptxstep.values("s", "arg0", "--before", "--as", "i32") == expected


@pytest.mark.parametrize("case", ["slow-host-function", "launch-before-access"])
def test_a_correct_program_is_not_blamed(ptxstep, awkward, case):
    said = capture(ptxstep, awkward, case, options=["--on", "fault,hang", "--timeout", 0.4])
    assert said == "ptxstep: no chosen launch triggered --on fault,hang, so nothing was recorded\n"


@pytest.mark.alone
def test_nearly_all_free_memory_is_still_the_programs(ptxstep, awkward):
    assert "warning" not in capture(ptxstep, awkward, "all-free-memory", options=ON_FAULT)


def test_launches_that_nothing_waited_for_are_not_called_clean(ptxstep, awkward):
    assert "went unchecked" in capture(ptxstep, awkward, "abrupt-end", options=ON_FAULT)


def test_an_updated_graph_with_a_copy_in_three_dimensions(ptxstep, awkward):
    assert "warning" not in capture(ptxstep, awkward, "updated-graph")
    values = ptxstep.values("s", "arg0", "--launch", 1, "--as", "i32")
    assert values == [22, 23, 25, 26, 37, 38, 41, 42]
    assert verdicts(ptxstep.json("replay", "s", "--device", "cpu")) == ["same"] * 2


def test_a_chain_follows_a_pitched_copy(ptxstep, awkward):
    capture(ptxstep, awkward, "pitched-copy")
    ptxstep.write("other.cu", "__global__ void set_fifth(int* values) { values[4] = 7; }")
    ptxstep("replay", "s", "--with", "other.cu", "--chain", "-o", "t", status=1)
    assert ptxstep.values("t", "arg0", "--launch", 1, "--as", "i32") == [1, 8]


def test_the_devices_heap_is_named_as_missing(ptxstep, program):
    capture(ptxstep, program("heap"))
    assert "heap" in ptxstep("replay", "s", status=2).stderr


def test_the_kernel_is_named_even_if_it_cannot_be_saved(ptxstep, awkward):
    said = capture(
        ptxstep, awkward, "slow-changes", options=[*ON_FAULT, "--budget", "1K"], status=3
    )
    assert "a launch of stop_at" in said


def test_a_fault_is_saved_before_a_free_takes_its_memory(ptxstep, awkward):
    assert "warning" not in capture(ptxstep, awkward, "free-first", options=ON_FAULT, status=3)
    assert ptxstep.finding("replay", "s")["kind"] == "assert"


@pytest.mark.parametrize("case", ["graph-scratch", "graph-result"])
def test_a_graph_that_allocates_is_recorded_and_runs_once(ptxstep, awkward, case):
    assert "warning" not in capture(ptxstep, awkward, case)
    assert [launch["kernel"] for launch in launches(ptxstep)].count("graph_set") == 1
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}
    assert "warning" not in capture(ptxstep, awkward, case, options=ON_FAULT, output="t")


def test_a_fault_in_a_graphs_own_memory_replays(ptxstep, awkward):
    capture(ptxstep, awkward, "graph-scratch-fault", options=ON_FAULT, status=3)
    assert ptxstep.finding("replay", "s")["kernel"] == "stop_at"


def test_a_graphs_collective_is_named_and_its_other_kernels_recorded(ptxstep, awkward):
    assert "ncclDevKernel" in capture(ptxstep, awkward, "graph-collective")
    assert [launch["kernel"] for launch in launches(ptxstep)] == ["add_one"] * 2
    assert ptxstep.values("s", "arg0", "--launch", 1, "--before", "--as", "i32") == [2]


def test_a_cluster_that_was_set_on_the_function_is_recorded(ptxstep, awkward):
    capture(ptxstep, awkward, "function-cluster")
    assert verdicts(ptxstep.json("replay", "s")) == ["same"]
    assert ptxstep.values("s", "arg0", "--as", "i32") == [2]


@pytest.mark.parametrize("case", ["batched-copy", "copy-to-pinned", "peer-copy"])
def test_a_chain_follows_every_kind_of_copy(ptxstep, awkward, case):
    capture(ptxstep, awkward, case)
    ptxstep.write("other.cu", "__global__ void set_fifth(int* values) { values[4] = 7; }")
    ptxstep("replay", "s", "--with", "other.cu", "--chain", "-o", "t", status=1)
    assert ptxstep.values("t", "arg0", "--launch", 1, "--as", "i32") == [8]
