"""A changed byte anywhere in a snapshot ends in an error, or in exactly the right result.

With PTXSTEP_CAMPAIGN set to a seed, every byte is tried.
"""

import collections
import json
import os
import random
import shutil

import numpy as np
import pytest
from support.durability import SEED, Job, trials
from support.product import assert_has, verdicts
from support.snapshot_format import edit_manifest

# Two pages and a node above them. They compress, and the PTX and the last page do not.
X = np.concatenate([np.arange(16384, dtype=np.uint32) // 8192, np.uint32([0x9E3779B9, 77])])
LAST = len(X) - 1


def sizes_of_files(*paths):
    return {path: path.stat().st_size for path in sorted(paths)}


# Each form of the snapshot `s` returns its name, and the files to change with their sizes.
def finished(ptxstep, folder):
    return "s", sizes_of_files(*folder.iterdir())


def unfinished(ptxstep, folder):
    edit_manifest(folder, lambda manifest: manifest.update(finished=False))
    return finished(ptxstep, folder)


def large(ptxstep, folder):
    """A chunk is then checked only if it is read, and `diff` goes by the hashes."""
    pack = folder / "chunks.pack"
    used, size = sizes_of_files(pack), 65 * 2**20
    os.truncate(pack, size)
    edit_manifest(folder, lambda manifest: manifest["sizes"].update({pack.name: size}))
    return "s", sizes_of_files(*folder.iterdir()) | used


def packed(ptxstep, folder):
    ptxstep("pack", "s", "-o", "s.zip")
    return "s.zip", sizes_of_files(folder.with_suffix(".zip"))


def deflated(ptxstep, folder):
    shutil.make_archive(folder, "zip", folder)
    return "s.zip", sizes_of_files(folder.with_suffix(".zip"))


def results(ptxstep, snapshot):
    """What show, replay and diff say, with None for one that refuses the snapshot."""

    def result(*words):
        ran = ptxstep(*words, "--json", status=(0, 1, 2))
        report = json.loads(ran.stdout)
        if ran.returncode == 2 and not report.get("launches"):
            assert f"ptxstep: {snapshot}" in ran.stderr
            return None
        for launch in report.get("launches", []):
            launch.pop("milliseconds", None)
        return report

    return {
        "show": result("show", snapshot, "x", "--as", f"u32[2,offset={LAST - 1}]"),
        "replay": result("replay", snapshot),
        "diff": result("diff", "other", snapshot),
        "diff with its twin": result("diff", snapshot, "twin"),
    }


def flips(sizes, chance):
    """The campaign changes one bit of every byte. The tests take a few bytes of each file."""
    for path, size in sizes.items():
        for place in [*chance.sample(range(size - 1), trials(1, size - 1)), size - 1]:
            yield path, place, 1 << chance.randrange(8)


def flip(path, place, mask):
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, place)[0]
        os.pwrite(file.fileno(), bytes([byte ^ mask]), place)


@pytest.mark.parametrize("form", [finished, unfinished, large, packed, deflated])
def test_no_damage_is_read_as_good_data(ptxstep, form):
    job = Job(ptxstep, "job", X, [(LAST, 3)])
    ptxstep(*job.command("s"))
    shutil.copytree(ptxstep.folder / "s", ptxstep.folder / "twin")
    ptxstep(*Job(ptxstep, "other", X, [(LAST, 4)]).command("other"))
    name, sizes = form(ptxstep, ptxstep.folder / "s")

    right = results(ptxstep, name)
    assert right["show"]["contents"]["values"] == job.after(1)[-2:].tolist()
    assert verdicts(right["replay"]) == verdicts(right["diff with its twin"]) == ["same"]
    assert_has(right["diff"]["findings"][0], kind="difference", index=LAST, count=1)

    endings = collections.Counter()
    for path, place, mask in flips(sizes, random.Random(f"{SEED}{form.__name__}")):
        flip(path, place, mask)
        for command, result in results(ptxstep, name).items():
            assert result in (None, right[command]), f"{command}: {path.name}[{place}] ^= {mask}"
            endings["refused" if result is None else "right"] += 1
        flip(path, place, mask)
    assert endings["refused"] > 0
    print(f"\n{form.__name__}: {endings.total() // len(right)} bytes, {dict(endings)}")


def test_a_changed_last_newline_does_not_pass_for_a_kill(ptxstep):
    ptxstep(*Job(ptxstep, "job", X, [(LAST, 3)]).command("s"))
    journal = ptxstep.folder / "s/journal.jsonl"
    flip(journal, unfinished(ptxstep, journal.parent)[1][journal] - 1, 1)
    assert "journal.jsonl:4: the snapshot is corrupt" in ptxstep.error("show", "s")


@pytest.mark.parametrize("options", [["--json"], ["--format", "csv"], ["--format", "matlab"]])
def test_no_part_of_a_damaged_buffer_is_printed(ptxstep, options):
    job = Job(ptxstep, "job", X, [(LAST, 3)])
    ptxstep(*job.command("s"))
    pack = ptxstep.folder / "s/chunks.pack"
    place = pack.read_bytes().index(job.after(1)[-2:].tobytes())
    large(ptxstep, pack.parent)
    flip(pack, place, 1)
    shown = ptxstep("show", "s", "x", *options, status=2)
    assert "does not match its checksum" in shown.stderr
    assert shown.stdout == "" or json.loads(shown.stdout)["status"] == "error"
