"""A writer that is killed, or runs out of room, loses no finished launch.

With PTXSTEP_CAMPAIGN set to a seed, these make many more trials.
"""

import collections
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
from support.durability import SEED, Job, trials
from support.product import BINARY

# Runs a command on a file system of its own at disk/, and copies what that then holds to left/.
ON_A_SMALL_DISK = """
mount -t tmpfs -o "$0" none disk || exit 77
"$@"; status=$?
cp -r disk left; exit $status
"""


def start(job, folder, **options):
    shutil.rmtree(folder, ignore_errors=True)
    return subprocess.Popen(
        [BINARY, *job.command(folder)],
        cwd=job.product.folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_for(is_so, writer):
    deadline = time.monotonic() + 60
    while not is_so() and writer.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.0002)


def records_in(folder):
    journal = folder / "journal.jsonl"
    return journal.read_bytes().count(b"\n") if journal.exists() else 0


def test_all_that_came_before_a_running_kernel_is_on_disk(ptxstep):
    job = Job(ptxstep, "job", Job.of_noise(ptxstep, 40_000, 0).x, [(5, 1), (30_000, 2), (9, 0)])
    folder = ptxstep.folder / "s"
    with start(job, folder) as writer:
        try:
            wait_for(lambda: records_in(folder) == 7, writer)
        finally:
            writer.kill()
    assert ptxstep.values("s", "x", "--launch", 1) == job.after(2).tolist()
    assert ptxstep.values("s", "x", "--launch", 2, "--before") == job.after(2).tolist()


def test_kills_at_random_moments(ptxstep):
    job = Job.of_noise(ptxstep, 40_000, 8)
    folder = ptxstep.folder / "s"
    chance = random.Random(SEED)
    left = collections.Counter()
    while left.total() < trials(8, 1000):
        # It is given a random time, of up to a few records' worth, after a random record.
        records = chance.randrange(2 + 2 * len(job.additions))
        with start(job, folder) as writer:
            wait_for(lambda n=records: folder.exists() and records_in(folder) >= n, writer)
            time.sleep(chance.uniform(0, 0.001))
            writer.kill()
        assert writer.returncode in (0, -signal.SIGKILL)
        launches, outcomes = job.judge_remains(folder)
        assert launches + outcomes >= records - 2
        if writer.returncode != 0:
            left[launches, outcomes] += 1
    print(f"\n{left.total()} kills left (launches, outcomes): {sorted(left.items())}")
    ptxstep(*job.command(folder))


@pytest.mark.parametrize("ending", ["signal", "error"])
@pytest.mark.parametrize(("words", "longest"), [(8, "journal.jsonl"), (20_000, "chunks.pack")])
def test_a_write_that_stops_at_any_byte(ptxstep, words, longest, ending):
    """The limit on a file's size stops a write part of the way, as a kill seldom does."""
    job = Job.of_noise(ptxstep, words, 4)
    ptxstep(*job.command("s"))
    folder = ptxstep.folder / "s"
    # The journal's length varies a little, with the digits of each launch's time.
    size = (folder / longest).stat().st_size // 100 * 100 - 100
    journal = (folder / "journal.jsonl").read_bytes()
    for limit in random.Random(f"{SEED}{ending}").sample(range(size), trials(3, 100)):

        def set_limits(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        # Python ignores SIGXFSZ, and so does its child unless signals are restored.
        writer = start(job, folder, preexec_fn=set_limits, restore_signals=ending == "signal")
        message = writer.communicate()[1]
        if ending == "error":
            assert writer.returncode == 2
            assert f"{folder}/" in message
            assert "File too large" in message
        else:
            assert writer.returncode == -signal.SIGXFSZ
        launches, outcomes = job.judge_remains(folder)
        if longest == "journal.jsonl":
            # Each outcome's time may take a few more digits than it did.
            assert launches + outcomes >= journal[: max(limit - 50, 0)].count(b"\n") - 2


def on_a_small_disk(product, options, *words):
    """Returns the result of the command, and a copy of all that it left in disk/."""
    (product.folder / "disk").mkdir(exist_ok=True)
    shutil.rmtree(product.folder / "left", ignore_errors=True)
    namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    ran = subprocess.run(
        [*namespace, "sh", "-c", ON_A_SMALL_DISK, options, BINARY, *words],
        cwd=product.folder,
        capture_output=True,
        text=True,
        check=False,
    )
    if ran.returncode == 77 or ran.stderr.startswith("unshare:"):
        pytest.skip(f"a file system cannot be mounted here: {ran.stderr}")
    assert ran.returncode == 0 or (ran.returncode, "No space left" in ran.stderr) == (2, True), ran
    return ran, product.folder / "left"


def test_a_disk_that_fills(ptxstep):
    job = Job.of_noise(ptxstep, 20_000, 6)
    kept = []
    for pages in [*range(1, 130, trials(32, 1)), 200]:
        ran, left = on_a_small_disk(ptxstep, f"size={4 * pages}k", *job.command("disk/s"))
        kept.append(job.judge_remains(left / "s")[1])
    assert kept == sorted(kept)
    assert (kept[0], kept[-1], ran.returncode) == (0, 6, 0)
    print(f"\n{len(kept)} sizes of disk kept these outcomes: {collections.Counter(kept)}")


@pytest.mark.parametrize("files", range(1, 7, trials(5, 1)))
def test_a_disk_with_room_for_few_files(ptxstep, files):
    job = Job.of_noise(ptxstep, 8, 2)
    ran, left = on_a_small_disk(ptxstep, f"nr_inodes={files}", *job.command("disk/s"))
    assert ran.returncode == 2
    assert job.judge_remains(left / "s") == ((2, 2) if files == 6 else (0, 0))


@pytest.mark.parametrize(
    "words",
    [
        ["pack", "s", "-o", "disk/s.zip"],
        ["export", "s", "--npy", "disk/out"],
        ["export", "s", "--cuda", "disk/out"],
        ["show", "s", "--html", "disk/s.html"],
        ["replay", "s", "--device", "cpu", "--save", "disk/out"],
    ],
)
def test_a_full_disk_is_left_no_part_of_a_file(ptxstep, words):
    ptxstep(*Job.of_noise(ptxstep, 20_000, 1).command("s"))
    ran, left = on_a_small_disk(ptxstep, "size=16k", *words)
    assert ran.returncode == 2
    assert [path for path in left.rglob("*") if path.is_file()] == []
