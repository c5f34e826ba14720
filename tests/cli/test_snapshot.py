import shutil
import stat

import numpy as np
import pytest
from support.product import buffers, verdicts
from support.snapshot_format import Reader, edit_manifest

BUMP = "__global__ void bump(int* x, int at) { x[at] += 1; }"


def record(ptxstep, contents, places=(0, 1)):
    launches = [
        {"kernel": "bump", "grid": 1, "block": 1, "args": [*buffers("x"), {"i32": at}]}
        for at in places
    ]
    ptxstep("run", ptxstep.spec(BUMP, buffers={"x": contents}, launches=launches), "-o", "s")
    return ptxstep.folder / "s"


@pytest.fixture
def snapshot(ptxstep):
    return record(ptxstep, {"type": "i32", "values": [5, 6, 7]})


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_another_reader_can_be_written_from_the_specification(ptxstep):
    x = np.zeros(5_000_003, np.int32)
    x[:40_000] = np.random.default_rng(3).integers(0, 2**31, 40_000)
    x[-20_000:] = 4
    reader = Reader(record(ptxstep, {"file": ptxstep.write("x.npy", x)}, [2_000_000]))
    assert reader.blob(reader.of_type("launch")[0]["buffers"][0]["contents"]) == x.tobytes()
    x[2_000_000] += 1
    assert reader.blob(reader.of_type("outcome")[0]["changed"][0]["contents"]) == x.tobytes()
    (code,) = reader.of_type("code")
    assert reader.blob(code["source"]["main"]["text"]).decode() == BUMP
    assert reader.blob(code["binary"]).startswith(b"\x7fELF")


def test_zeros_cost_nothing(ptxstep):
    assert size_of(record(ptxstep, {"type": "i32", "count": 2**31, "fill": 0}, [0, 2**30])) < 32_000
    ptxstep("replay", "s")


def test_a_launch_adds_only_what_it_changed(ptxstep):
    folder = record(ptxstep, {"type": "i32", "count": 2**20, "random": True}, range(20))
    assert size_of(folder) < 4 * 2**20 + 20 * 80_000


def test_it_is_private_and_can_be_moved(ptxstep, snapshot):
    assert {
        stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [snapshot, *snapshot.iterdir()]
    } == {0}
    (ptxstep.folder / "k.cu").unlink()
    shutil.move(snapshot, ptxstep.folder / "à côté")
    assert verdicts(ptxstep.json("replay", "à côté")) == ["same", "same"]


def test_nothing_is_overwritten_unless_it_is_a_snapshot_and_that_is_asked(ptxstep, snapshot):
    assert "--force" in ptxstep.error("run", "k.json", "-o", "s")
    assert "being read" in ptxstep.error("replay", "s", "-o", "./s", "--force")
    ptxstep.error("run", "k.json", "-o", "s", "--force", "-D", "bump=(")
    ptxstep("replay", "s")
    ptxstep("run", "k.json", "-o", "s", "--force")
    ptxstep.write("s/notes.txt", "mine")
    assert "never replaced" in ptxstep.error("run", "k.json", "-o", "s", "--force")
    assert (snapshot / "notes.txt").read_text() == "mine"


def test_missing_and_too_new(ptxstep, snapshot):
    assert "absent: the snapshot is missing" in ptxstep.error("show", "absent")
    assert "not a snapshot" in ptxstep.error("show", ".")
    reader = Reader(snapshot)
    reader.records.insert(1, {"type": "from-the-future"})
    reader.of_type("launch")[0]["new_key"] = 1
    reader.rewrite()
    edit_manifest(snapshot, lambda manifest: manifest.update(version=7))
    ptxstep("replay", "s")
    edit_manifest(snapshot, lambda manifest: manifest.update(min_reader_version=5))
    message = ptxstep.error("show", "s")
    for part in ["too new", "format version 7", "reader of version 5", "up to version 1"]:
        assert part in message


def test_an_unfinished_snapshot_opens_and_is_never_called_clean(ptxstep, snapshot):
    shutil.copytree(snapshot, ptxstep.folder / "whole")
    journal = snapshot / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    edit_manifest(snapshot, lambda manifest: manifest.update(finished=False))
    assert "unfinished" in ptxstep("show", "s").stderr
    assert ptxstep.values("s", "x", "--launch", 1, "--before") == [6, 6, 7]
    ptxstep("replay", "s", "--launch", 0)
    assert verdicts(ptxstep.json("replay", "s", status=2)) == ["same", "not-checked"]
    assert "unfinished" in ptxstep.error("diff", "whole", "s")


@pytest.mark.parametrize("name", ["journal.jsonl", "chunks.pack", "chunks.index", "snapshot.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove", "link"])
def test_damage_is_named(ptxstep, snapshot, name, damage):
    path = snapshot / name
    data = bytearray(path.read_bytes())
    if damage == "flip":
        data[5] ^= 0x10
    path.write_bytes(data[:-9] if damage == "cut" else data)
    if damage in ("remove", "link"):
        moved = path.rename(ptxstep.folder / "outside")
    if damage == "link":
        path.symlink_to(moved)
    message = ptxstep.error("replay", "s")
    assert "corrupt" in message
    assert message.startswith("ptxstep: s/")


@pytest.mark.parametrize(
    "forge",
    [
        lambda launch: launch["buffers"][0]["contents"].update(size=2**62),
        lambda launch: launch["buffers"][0]["contents"].update(size=-1),
        lambda launch: launch["buffers"][0]["contents"].update(size=4000),
        lambda launch: launch["buffers"][0]["contents"].update(root="1" * 32),
        lambda launch: launch["buffers"][0].update(address="0xfffffffffffffffc"),
        lambda launch: launch["buffers"].append(launch["buffers"][0] | {"name": "overlaps"}),
        lambda launch: launch["parameters"][0].update(offset=2**32 - 4),
        lambda launch: launch["parameters"][0]["fields"][0].update(offset=4),
        lambda launch: launch.update(parameter_bytes="0g"),
        lambda launch: launch.update(code=9),
        lambda launch: launch.update(grid="wide"),
        lambda launch: launch.pop("kernel"),
    ],
)
def test_impossible_records_are_refused_with_their_line(ptxstep, snapshot, forge):
    reader = Reader(snapshot)
    forge(reader.of_type("launch")[0])
    reader.rewrite()
    assert any(
        f"journal.jsonl:{line}: the snapshot is corrupt" in ptxstep.error("replay", "s")
        for line in (3, 4)
    )


def test_a_strangers_names_and_options_stay_harmless(ptxstep, snapshot):
    reader = Reader(snapshot)
    for launch, outcome in zip(reader.of_type("launch"), reader.of_type("outcome"), strict=True):
        launch["buffers"][0]["name"] = outcome["changed"][0]["buffer"] = "../\x1b[2Jx"
    reader.of_type("code")[0]["source"]["options"] = ["--time=written.csv"]
    reader.rewrite()
    assert "\x1b" not in ptxstep("show", "s", "--launch", 0).stdout
    assert len(ptxstep.outputs("replay", "s")) == 1
    assert not list(ptxstep.folder.glob("*.npy"))
    assert "--time" in ptxstep.error("replay", "s", "-D", "X=1")
    assert not (ptxstep.folder / "written.csv").exists()
