import pytest
from support.capture import capture, launches
from support.journal import recorded_launches
from support.product import buffers, verdicts

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("options", "amounts"),
    [
        (["--nvtx", "step"], "1235"),
        (["--nvtx", "inner"], "2"),
        (["--profiler-range"], "34"),
        (["--nvtx", "step", "--launch", "2-3"], "35"),
    ],
)
def test_launches_are_chosen_by_range(ptxstep, program, options, amounts):
    capture(ptxstep, program("ranges"), options=options)
    assert "".join(launch["parameters"][1]["value"] for launch in launches(ptxstep)) == amounts


def test_all_memory_saves_what_no_kernel_reaches(ptxstep, program):
    capture(ptxstep, program("ranges"), options=["--all-memory"])
    assert ptxstep.values("s", "buf1", "--as", "i32") == [7] * 25
    ptxstep("replay", "s")


def test_a_spent_budget_gives_one_warning_and_the_program_goes_on(ptxstep, program):
    said = capture(ptxstep, program("examples/pipeline/pipeline.cu"), options=["--budget", "100"])
    assert said.count("warning") == 1
    assert "--budget" in said
    assert "unfinished" in ptxstep.error("replay", "s")


def test_a_fork_and_a_profiler_leave_the_program_alone(ptxstep, program):
    path = program("crowded", "-lcupti")
    assert "warning" not in capture(ptxstep, path)
    assert verdicts(ptxstep.json("replay", "s")) == ["same", "same"]
    assert capture(ptxstep, path, "profiler", output="t").count("warning") == 1


def test_a_texture_of_the_runtime_is_recorded(ptxstep, program):
    capture(ptxstep, program("texture"))
    assert len(launches(ptxstep)[0]["textures"]) == 1
    assert verdicts(ptxstep.json("replay", "s")) == ["same"]


def test_streams_that_were_serialised_are_remarked_on(ptxstep, program):
    capture(ptxstep, program("launch_kinds"))
    assert "several streams" in ptxstep("replay", "s").stdout


def test_ranks_name_the_snapshots_and_the_first_to_fail_is_said(ptxstep, program):
    path = program("faults")
    job = f"export WORLD_SIZE=3; RANK=0 {path}; RANK=2 {path} trap; RANK=1 {path} assert"
    report = ptxstep.json("capture", "-o", "s", "--", "sh", "-c", job, status=3)
    assert sorted(path.name for path in ptxstep.folder.glob("s.*")) == [
        "s.rank0",
        "s.rank1",
        "s.rank2",
    ]
    assert report["first_to_fail"].endswith("s.rank2")
    assert [finding["kind"] for finding in report["findings"]] == ["trap", "assert"]


def test_repeat_tells_noise_from_a_real_difference(ptxstep):
    source = "__global__ void k(long long* noisy, int* steady) { *noisy = clock64(); *steady = K; }"
    declared = {"noisy": {"type": "i64", "count": 1}, "steady": {"type": "i32", "count": 1}}
    spec = ptxstep.spec(source, defines={"K": 1}, buffers=declared, args=buffers("noisy", "steady"))
    ptxstep("run", spec, "-o", "s")
    assert ptxstep.finding("replay", "s", "--repeat", 3)["cause"] == "nondeterministic"
    assert verdicts(ptxstep.json("replay", "s", "--repeat", 3, "-DK=2", status=1)) == ["differs"]


def test_a_tensor_map_leads_to_its_memory(ptxstep, program):
    if "sm_90" not in ptxstep("doctor").stdout:
        pytest.skip("this GPU has no tensor maps")
    capture(ptxstep, program("tensor_map", "-lcuda"))
    assert verdicts(ptxstep.json("replay", "s")) == ["same"]


def test_a_programs_own_pool_is_known_from_nvtx(ptxstep, program):
    ptxstep("capture", "-o", "s", "--", program("own_pool"))
    [launch] = recorded_launches(ptxstep.folder / "s")
    assert {each["name"]: each["contents"]["size"] for each in launch["buffers"]} == {
        "input": 400,
        "input.after": 4096,
        "output.before": 4096,
        "output": 400,
        "output.after": 4096,
    }
    finding = ptxstep.finding("replay", "s", "--check", "--device", "cpu")
    assert (finding["kind"], finding["buffer"], finding["index"]) == (
        "out-of-bounds",
        "output",
        100,
    )
