"""No command replaces a file unasked, and none that is interrupted leaves its work behind."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from support.durability import Job
from support.product import BINARY


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(ptxstep, *words, **options):
    (ptxstep.folder / "tmp").mkdir(exist_ok=True)
    return subprocess.Popen(
        [BINARY, *words],
        cwd=ptxstep.folder,
        env=os.environ | {"TMPDIR": str(ptxstep.folder / "tmp")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **options,
    )


def wait_for_a_running_kernel(folder, pattern, process):
    deadline = time.monotonic() + 60
    while not any(b'"launch"' in path.read_bytes() for path in folder.glob(pattern)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.002)


def small_files_only():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def job(ptxstep, name, amount):
    """With an amount of 0 it never ends."""
    return Job(ptxstep, name, np.ones(1, np.uint32), [(0, amount)])


@pytest.mark.parametrize("command", ["run", "replay"])
def test_save_replaces_nothing_unasked(ptxstep, command):
    first = job(ptxstep, "x", 1)
    ptxstep(*first.command("s"))
    before = files_in(ptxstep.folder)
    words = [command, first.spec if command == "run" else "s", "--save", ".", "-o", "t"]
    assert "x.npy: it already exists; --force" in ptxstep.error(*words)
    assert files_in(ptxstep.folder) == before
    ptxstep(*words, "--force")
    assert np.load(ptxstep.folder / "x.npy").tolist() == [2]


def test_an_old_snapshot_outlives_a_failed_replacement(ptxstep):
    ptxstep(*job(ptxstep, "old", 1).command("s"))
    old = files_in(ptxstep.folder / "s")
    words = Job.of_noise(ptxstep, 20_000, 1).command("s")
    assert start(ptxstep, *words, preexec_fn=small_files_only, restore_signals=False).wait() == 2
    assert files_in(ptxstep.folder / "s") == old


@pytest.mark.parametrize("replaces", [False, True])
def test_a_snapshot_that_is_being_written_is_not_replaced(ptxstep, replaces):
    other = job(ptxstep, "other", 1)
    if replaces:
        ptxstep(*other.command("s"))
    live = "s.unfinished" if replaces else "s"
    with start(ptxstep, *job(ptxstep, "endless", 0).command("s")) as writer:
        try:
            wait_for_a_running_kernel(ptxstep.folder, f"{live}/journal.jsonl", writer)
            for name in {"s", live}:
                assert "another process is writing" in ptxstep.error(*other.command(name))
        finally:
            writer.terminate()
    assert ptxstep.values(live, "x", "--before") == [1]
    if replaces:
        assert ptxstep.values("s", "x") == [2]

    ptxstep(*job(ptxstep, "new", 5).command("s"))
    assert ptxstep.values("s", "x") == [6]
    assert {path.name for path in ptxstep.folder.glob("s*")} == {"s", live}


def test_a_link_leads_to_the_replacement(ptxstep):
    ptxstep(*job(ptxstep, "old", 1).command("s"))
    (ptxstep.folder / "link").symlink_to("s")
    ptxstep(*job(ptxstep, "new", 5).command("link/"))
    assert (ptxstep.folder / "link").is_symlink()
    assert ptxstep.values("s", "x") == [6]


@pytest.mark.parametrize(
    "words",
    [
        "pack s",
        "export s --npy out",
        "export s --cuda out",
        "show s --html out.html",
        "replay s --device cpu --save out",
    ],
)
def test_a_signal_in_the_middle_of_a_write_leaves_nothing(ptxstep, words):
    """The limit on a file's size sends one at just that moment."""
    ptxstep(*Job.of_noise(ptxstep, 20_000, 1).command("s"))
    before = {*ptxstep.folder.rglob("*"), ptxstep.folder / "tmp"}
    assert start(ptxstep, *words.split(), preexec_fn=small_files_only).wait() == -signal.SIGXFSZ
    assert set(ptxstep.folder.rglob("*")) == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_nothing_in_the_temporary_folder(ptxstep, ending):
    words = ["step", job(ptxstep, "endless", 0).spec, "--device", "cpu"]
    # A shell starts a job in the background with SIGINT ignored.
    with start(ptxstep, *words, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)) as step:
        try:
            wait_for_a_running_kernel(ptxstep.folder, "tmp/*/*/journal.jsonl", step)
        finally:
            step.send_signal(ending)
    assert step.returncode == -ending
    assert list((ptxstep.folder / "tmp").iterdir()) == []
