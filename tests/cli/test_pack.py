"""The packed form, against Python's zipfile as the other writer and reader."""

import shutil
import stat
import struct
import tarfile
import zipfile

import pytest
from support.product import FIXTURES, verdicts
from support.snapshot_format import edit_manifest

POINTERS = FIXTURES / "v1" / "pointers"
PACKED = FIXTURES / "v1" / "pointers.zip"
FILES = ["snapshot.json", "journal.jsonl", "chunks.index", "chunks.pack"]


def zip_of(path, folders=("top/",), files=FILES, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.comment = b"for the bug report"
        archive.writestr("__MACOSX/top/._snapshot.json", "resource fork")
        for folder in folders:
            for name in files:
                archive.writestr(folder + name, (POINTERS / name).read_bytes())
    return path


def packing(ptxstep, snapshot, **environment):
    ptxstep("pack", snapshot, "-o", "pointers.zip", "--force", env=environment)
    return (ptxstep.folder / "pointers.zip").read_bytes()


def test_a_packed_snapshot_is_private_and_unzips_to_the_folder(ptxstep, tmp_path):
    shutil.copytree(POINTERS, tmp_path / "café 1.snap")
    result = ptxstep.json("pack", "café 1.snap/")
    packed = tmp_path / "café 1.snap.zip"
    assert (result["snapshot"], result["bytes"]) == (packed.name, packed.stat().st_size)
    assert stat.S_IMODE(packed.stat().st_mode) == 0o600
    with zipfile.ZipFile(packed) as archive:
        assert archive.namelist() == [f"café 1.snap/{name}" for name in ["", *FILES]]
        for name, member in zip(FILES, archive.infolist()[1:], strict=True):
            assert archive.read(member) == (POINTERS / name).read_bytes()
            assert member.compress_type == zipfile.ZIP_STORED
            assert stat.S_IMODE(member.external_attr >> 16) == 0o600


def test_packing_is_repeatable(ptxstep, tmp_path):
    copy = shutil.copytree(POINTERS, tmp_path / "new", copy_function=shutil.copyfile)
    assert packing(ptxstep, POINTERS, TZ="EAST-13") == packing(ptxstep, copy, TZ="WEST+11")
    with zipfile.ZipFile(tmp_path / "pointers.zip") as archive:
        assert {member.date_time for member in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_commands_read_it_in_place(ptxstep):
    nowhere = {"TMPDIR": "/nonexistent"}
    assert verdicts(ptxstep.json("diff", PACKED, POINTERS, env=nowhere)) == ["same"] * 2
    assert verdicts(ptxstep.json("replay", PACKED)) == ["same"] * 2
    assert ptxstep.json("show", PACKED, "--verify") == ptxstep.json("show", POINTERS)
    debugging = ["--launch", "1", "-batch", "-ex", "stepi"]
    assert (
        ptxstep("debug", PACKED, *debugging).stdout == ptxstep("debug", POINTERS, *debugging).stdout
    )


def test_stored_traces_are_read_from_it(ptxstep):
    folder = FIXTURES / "traces" / "twice-inverted"
    ptxstep("pack", folder, "-o", "traced")
    found = [ptxstep.finding("step", each, "--against", "cpu") for each in (folder, "traced")]
    assert found[0]["ptx_line"] == found[1]["ptx_line"]


@pytest.mark.parametrize("folder", ["", "a/b.snap/", "windows\\", "../../"])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_another_programs_zip_opens(ptxstep, tmp_path, folder, method):
    packed = zip_of(tmp_path / "theirs.zip", [folder], method=method)
    assert verdicts(ptxstep.json("diff", packed, POINTERS)) == ["same"] * 2


def test_zip64_opens_and_is_packed_anew(ptxstep, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    packed = zip_of(tmp_path / "wide.zip", method=zipfile.ZIP_DEFLATED)
    assert b"PK\6\6" in packed.read_bytes()
    assert packing(ptxstep, packed) == packing(ptxstep, PACKED) == packing(ptxstep, POINTERS)


def test_what_cannot_be_opened_says_what_to_do(ptxstep, tmp_path):
    def refusal(**how):
        return ptxstep.error("show", zip_of(tmp_path / "x.zip", **how))

    assert "unzip it" in refusal(method=zipfile.ZIP_BZIP2)
    assert "holds 2 snapshots" in refusal(folders=["a/", "b/"])
    assert "not a snapshot" in refusal(files=[])
    assert "chunks.pack: the snapshot is corrupt: this file is missing" in refusal(files=FILES[:3])
    with tarfile.open(tmp_path / "x.tgz", "w:gz") as archive:
        archive.add(POINTERS, "x")
    assert "unpack it" in ptxstep.error("show", "x.tgz")
    assert "give their folder" in ptxstep.error("show", POINTERS / "snapshot.json")
    assert "not a snapshot" in ptxstep.error("show", ptxstep.write("page.zip", "<html>"))
    assert "is empty" in ptxstep.error("show", ptxstep.write("empty.zip", ""))


@pytest.mark.parametrize("length", [2, 30, 5000, -23, -1])
def test_truncation_is_named(ptxstep, tmp_path, length):
    (tmp_path / "cut.zip").write_bytes(PACKED.read_bytes()[:length])
    assert "is truncated" in ptxstep.error("show", "cut.zip")


def patched(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return data


def test_damage_is_named(ptxstep, tmp_path):
    data = PACKED.read_bytes()
    end, last = data.rindex(b"PK\5\6"), data.rindex(b"PK\1\2")
    cases = [
        (end + 10, "<H", 6, "damaged: its directory"),
        (end + 16, "<I", 2**31, "damaged: its directory"),
        (last + 8, "<H", 1, "has a password"),
        (last + 20, "<I", 2**31, "lies outside"),
        (last + 24, "<I", 7, "disagree"),
        (last + 24, "<I", 2**32 - 1, "damaged: its directory"),
        (last + 28, "<H", 60000, "damaged: its directory"),
        (last + 42, "<I", 1, "damaged: pointers/chunks.pack"),
        (last + 42, "<I", 0, "corrupt: the chunk"),
        (data.index(b'"version": 1') + 11, "c", b"2", "does not match its checksum"),
        (data.index(b"PK\1\2") - 9, "<Q", 1, "corrupt: the chunk"),
    ]
    for offset, layout, value, message in cases:
        (tmp_path / "bad.zip").write_bytes(patched(data, offset, layout, value))
        assert message in ptxstep.error("show", "bad.zip")


@pytest.mark.parametrize(("size", "message"), [(9, "not inflate"), (2**31, "would inflate")])
def test_a_member_inflates_only_to_a_likely_size(ptxstep, tmp_path, size, message):
    packed = zip_of(tmp_path / "x.zip", method=zipfile.ZIP_DEFLATED)
    data = packed.read_bytes()
    packed.write_bytes(patched(data, data.rindex(b"PK\1\2") + 24, "<I", size))
    assert message in ptxstep.error("show", packed)


def test_nothing_else_is_replaced(ptxstep, tmp_path):
    ptxstep("pack", POINTERS, "-o", "p.zip")
    assert "--force" in ptxstep.error("pack", POINTERS, "-o", "p.zip")
    ptxstep("pack", POINTERS, "-o", "p.zip", "--force")
    assert "being read" in ptxstep.error("pack", "p.zip", "-o", "p.zip", "--force")
    assert "being read" in ptxstep.error("replay", "p.zip", "-o", "p.zip", "--force")
    notes = ptxstep.write("notes.txt", "mine")
    assert "never replaced" in ptxstep.error("pack", POINTERS, "-o", notes, "--force")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "p.zip"]


def test_an_unfinished_snapshot_stays_so_and_a_corrupt_one_is_refused(ptxstep, tmp_path):
    folder = shutil.copytree(POINTERS, tmp_path / "s")
    edit_manifest(folder, lambda manifest: manifest.update(finished=False))
    assert "unfinished" in ptxstep("pack", "s").stderr
    assert "unfinished" in ptxstep.error("replay", "s.zip")
    (folder / "chunks.pack").write_bytes((POINTERS / "chunks.pack").read_bytes()[::-1])
    assert "corrupt" in ptxstep.error("pack", "s", "-o", "bad.zip")
    assert not (tmp_path / "bad.zip").exists()
