"""Replaying on the CPU, and the folder of ballots that workers share."""

import json
import os
import shutil

import pytest
from support.browser import find_chromium, open_browser
from support.product import EXAMPLES, FIXTURES, assert_has
from support.voting import ON_ONE_CORE, bad_nodes, cast, record_add, standings


@pytest.fixture(autouse=True)
def recorded(ptxstep):
    return record_add(ptxstep)


def test_the_cpu_alone_agrees_and_leaves_nothing_behind(ptxstep):
    (ptxstep.folder / "tmp").mkdir()
    env = {"TMPDIR": str(ptxstep.folder / "tmp")}
    for words in (["--repeat", 1], []):
        report = ptxstep.json("vote", "s", "--device", "cpu", *words, env=env)
        assert (report["status"], standings(report)) == ("ok", ["agrees"])
    assert list((ptxstep.folder / "tmp").iterdir()) == []


def test_the_cpu_votes_on_a_gpus_recording(ptxstep):
    report = ptxstep.json("vote", FIXTURES / "v1" / "pipeline-mended", "--device", "cpu")
    assert standings(report) == ["agrees"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--device", "tpu"], "expected all, auto, cpu"),
        (["--repeat", "0"], "--repeat"),
        (["--launch", "4"], "launch"),
        (["--worker"], "-o"),
        (["--slurm", "-N 2 hostname"], "not an option of srun"),
        (["--device", "cpu", "-o", "."], "holds other files"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(ptxstep, words, message):
    before = sorted(ptxstep.folder.iterdir())
    assert message in ptxstep.error("vote", "s", *words)
    assert sorted(ptxstep.folder.iterdir()) == before


def test_ballots_of_other_inputs_are_refused(ptxstep):
    cast(ptxstep, "n1")
    other = record_add(ptxstep, "other", seed=2)
    assert "other inputs" in ptxstep.error("vote", other, *ON_ONE_CORE, "-o", "ballots")
    assert "inputs differ" in ptxstep.error("vote", "ballots", other)


def test_a_second_run_adds_only_the_runs_that_are_missing(ptxstep):
    assert "it has voted" in cast(ptxstep, "n1", "--repeat", 2)
    ballot = ptxstep.folder / "ballots/n1.cpu.ballot"
    before = ballot.read_text()
    assert "voted already" in cast(ptxstep, "n1", "--repeat", 2)
    assert ballot.read_text() == before
    cast(ptxstep, "n1", "--repeat", 7)
    assert_has(json.loads(ballot.read_text()), repeat=7, serial=json.loads(before)["serial"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:100],
        lambda text: text.replace('"repeat":5', '"repeat":6'),
    ],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_ballot_is_not_tested_until_it_is_cast_again(ptxstep, damage):
    cast(ptxstep, "n1")
    cast(ptxstep, "n2")
    ballot = ptxstep.folder / "ballots/n2.cpu.ballot"
    ballot.write_text(damage(ballot.read_text()))
    report = ptxstep.json("vote", "ballots", status=2)
    by_host = sorted((voter["host"], voter["verdict"]) for voter in report["voters"])
    assert by_host == [("n1", "agrees"), ("n2", "not-tested")]
    cast(ptxstep, "n2")
    assert standings(ptxstep.json("vote", "ballots")) == ["agrees"] * 2


def test_a_copied_ballot_counts_once_and_missing_voters_are_not_tested(ptxstep):
    cast(ptxstep, "n1")
    shutil.copytree(ptxstep.folder / "ballots", ptxstep.folder / "copy")
    assert standings(ptxstep.json("vote", "ballots", "copy")) == ["agrees"]
    report = ptxstep.json("vote", "ballots", "--voters", 3, status=2)
    assert standings(report) == ["agrees", "not-tested", "not-tested"]


def test_the_kubernetes_manifests_command_votes(ptxstep):
    manifest = (EXAMPLES / "vote/job.yaml").read_text().replace("/shared/step.snap", "s")
    lists = [line.split(": [")[1][:-1] for line in manifest.splitlines() if ": [" in line]
    words = ", ".join(lists).replace('"', "").replace("/shared/", "").split(", ")[1:]
    for index, node in enumerate(["a", "a", "b"]):
        on_node = [word.replace("$(NODE_NAME)", node) for word in words]
        ptxstep(*on_node, *ON_ONE_CORE, env={"JOB_COMPLETION_INDEX": str(index)})
    report = ptxstep.json("vote", "ballots", status=2)
    assert standings(report) == ["agrees"] * 3 + ["not-tested"] * 13
    assert [voter.get("host") for voter in report["voters"][:3]] == ["a", "a", "b"]


def test_srun_gets_options_and_paths_as_text(ptxstep):
    srun = ptxstep.folder / ptxstep.write("bin/srun", '#!/bin/sh\nprintf "%s\\n" "$@" >words\n')
    srun.chmod(0o755)
    options = "-w n[1-2] --comment='$(touch made); `touch made`'"
    env = {"PATH": f"{srun.parent}:{os.environ['PATH']}"}
    assert "no task wrote" in ptxstep.error("vote", "s", "--slurm", options, "-o", "a b;", env=env)
    words = (ptxstep.folder / "words").read_text().splitlines()
    assert {"n[1-2]", "--comment=$(touch made); `touch made`"} <= set(words)
    assert f"--output={ptxstep.folder / 'a b;'}" in words
    assert not (ptxstep.folder / "made").exists()


def cast_fleet(ptxstep, faults):
    for host, fault in faults.items():
        cast(ptxstep, host, env=bad_nodes(f"local={fault}"))


@pytest.mark.heavy
def test_a_faulty_cpu_alone_is_transient_or_undecided(ptxstep):
    for fault, verdict in (("once", "transient"), ("always", "undecided")):
        env = bad_nodes(f"local={fault}")
        report = ptxstep.json("vote", "s", *ON_ONE_CORE, "-o", fault, status=1, env=env)
        assert standings(report) == [verdict]


@pytest.mark.heavy
def test_the_terminal_lists_the_nodes_to_drain(ptxstep):
    faults = {"gpu08": "always", "gpu09": "once", "gpu10": "once"}
    cast_fleet(ptxstep, {f"gpu0{number}": "none" for number in range(1, 6)} | faults)
    assert "\ndrain: gpu[08-10]\n" in ptxstep("vote", "ballots", status=1).stdout


@pytest.mark.heavy
def test_a_recording_from_a_faulty_device_is_outvoted(ptxstep):
    cast_fleet(ptxstep, {"n1": "always", "n2": "always"})
    report = ptxstep.json("vote", "ballots", status=1)
    assert standings(report) == ["agrees"] * 2
    assert report["recording"]["verdict"] == "outvoted"
    assert "drain" not in report


AWKWARD = ["../../up", "$(touch made)", "n[1-9],all", "<img src=x onerror=alert(1)>", "\x1b[2J"]


@pytest.mark.heavy
def test_awkward_host_names_stay_text(ptxstep):
    before = set(ptxstep.folder.iterdir())
    cast_fleet(ptxstep, dict.fromkeys(AWKWARD, "none") | {"n[1-9],all": "always"})
    assert set(ptxstep.folder.iterdir()) - before == {ptxstep.folder / "ballots"}
    assert len(list(ptxstep.folder.glob("ballots/*.ballot"))) == len(AWKWARD)
    report = ptxstep.json("vote", "ballots", status=1)
    assert {voter["host"] for voter in report["voters"]} >= set(AWKWARD[:-1])
    assert "drain" not in report
    text = ptxstep("vote", "ballots", status=1).stdout
    assert "'n[1-9],all' should be drained too" in text
    assert "\x1b" not in text


@pytest.mark.heavy
@pytest.mark.skipif(not find_chromium(), reason="there is no Chromium")
def test_the_page_shows_the_fleet_by_node_and_device(ptxstep):
    for index, (host, fault) in enumerate(
        [("n1", "none"), ("n1", "none"), ("n2", "none"), ("n2", "always"), (AWKWARD[3], "none")]
    ):
        cast(ptxstep, host, env=bad_nodes(f"local={fault}") | {"JOB_COMPLETION_INDEX": str(index)})
    ptxstep("vote", "ballots", "--voters", 6, "--html", "vote.html", status=1)
    with open_browser() as browser:
        browser.open(ptxstep.folder / "vote.html")
        names = browser.each(".fleet .node-name")
        cells = browser.each(".fleet .node > div")
        assert names[0] == "n2"
        assert dict(zip(names, cells, strict=True)) == {
            "n2": "✓P",
            "missing voter 1": "–",
            "n1": "✓✓",
            AWKWARD[3]: "✓",
        }
        assert browser.text(".drain code") == "n2"
        assert browser.text(".voter .chip") == "persistent"
        browser.click(".node .cell.plain")
        assert "never wrote" in browser.text(".voter")
