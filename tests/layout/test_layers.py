"""The rules of docs/architecture.md."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import PurePath

import pytest
from support.product import ROOT

LAYERS = [
    "base",
    "ptx",
    "snapshot",
    "check",
    "harness",
    "capture",
    "replay",
    "investigate",
    "report",
    "api",
    "cli",
    "python",
]

# Folders above them that they must do without too.
STRANGERS = {
    "check": ["snapshot"],
    "replay": ["capture"],
    "investigate": ["capture"],
    "report": ["capture"],
    "api": ["capture"],
    "python": ["capture"],
}


def sources_in(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]pp")]
    return {
        path.relative_to(ROOT): path.read_text() for path in paths if "assets" not in path.parts
    }


def includes_in(text):
    return [PurePath(path) for path in re.findall(r'^#include "(\w+/.*)"', text, re.M)]


def layers_included_by(folder, depth=1):
    texts = sources_in(folder).values()
    return {"/".join(path.parts[:depth]) for text in texts for path in includes_in(text)}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_includes_only_from_those_before_it(layer):
    included = layers_included_by(layer)
    assert layer in included
    assert included <= set(LAYERS[: LAYERS.index(layer) + 1]) - set(STRANGERS.get(layer, []))


def test_no_folders_include_each_other():
    included = defaultdict(set)
    for path, text in sources_in(*LAYERS).items():
        included[path.parent] |= {each.parent for each in includes_in(text)} - {path.parent}
    assert len(included) > len(LAYERS)
    # It raises CycleError, which lists the folders.
    TopologicalSorter(included).prepare()


@pytest.mark.parametrize("tool", ["debug", "export", "shrink", "step", "sweep"])
def test_an_investigation_includes_no_other(tool):
    included = layers_included_by(f"investigate/{tool}", depth=2)
    assert {each for each in included if each.startswith("investigate")} == {f"investigate/{tool}"}


def test_only_the_cpus_source_of_events_sees_the_executor():
    allowed = {"ptx/events", "ptx/ir", "ptx/warp"}
    # These follow values, so they read the kernel's instructions, which never change.
    with_code = {"bounds", "rules"}
    for path, text in sources_in("check").items():
        included = {str(each.parent) for each in includes_in(text)}
        if path.parent.name != "cpu":
            assert "check/cpu" not in included, path
            code = {"ptx/exec/program"} if path.parent.name in with_code else set()
            code |= {"ptx/container"} if path.parent.name == "machine" else set()
            assert {each for each in included if each.startswith("ptx")} <= allowed | code, path


def test_only_the_ir_reads_a_mnemonic_as_text():
    mnemonics = re.findall(r'"(\w+)"', (ROOT / "ptx/ir/opcodes.def").read_text())
    # These are also words of C++, or the names of modifiers, operators and commands.
    plain_words = [
        "abs",
        "add",
        "and",
        "call",
        "div",
        "exit",
        "match",
        "max",
        "min",
        "not",
        "or",
        "red",
        "set",
        "xor",
    ]
    spelt = "|".join(set(mnemonics) - set(plain_words))
    comparisons = [
        r"mnemonic\s*[=!]=|[=!]=\s*[\w.>()-]*mnemonic\b",
        r"mnemonic\.(starts_with|ends_with|find|compare|substr)",
        r"(is_among|contains|find|count)\([^;{]*mnemonic[,)]",
        rf'[=!]=\s*"({spelt})"',
    ]
    found = [
        f"{path}: {match[0]}"
        for path, text in sources_in("ptx", "check", "harness", "capture", "investigate").items()
        if path.parent != PurePath("ptx/ir")
        for match in re.finditer("|".join(comparisons), text)
    ]
    assert found == []


def test_only_the_ir_reads_a_modifier_as_text():
    # Single letters are also printf's conversions, and "gpu" is also a device.
    modifiers = re.findall(r'"(..+)"', (ROOT / "ptx/ir/modifiers.def").read_text())
    spelt = "|".join(map(re.escape, set(modifiers) - {"gpu"}))
    # The parser reads declarations, whose types and spaces are spelt as modifiers are.
    exempt = {"ptx/ir", "ptx/syntax"}
    # These quote a modifier in a message, or find where the operands start.
    may_see_spellings = {"ptx/exec/lower/decoder.cpp", "investigate/sweep/perturbation.cpp"}
    for path, text in sources_in("ptx", "check", "investigate").items():
        if str(path.parent) in exempt:
            continue
        assert str(path) in may_see_spellings or not re.search(r"[.>]spellings\b", text), path
        assert not re.search(r"parse_(modifier|shape)\(", text), path
        assert not re.search(r'\bform(\(\))?(\s*[=!]=\s*"|\.(\w+_with|find))', text), path
        if path.parts[:2] in {("ptx", "exec"), ("check", "cpu"), ("investigate", "sweep")}:
            assert not re.search(rf'([=!]=\s*|_with\(|take\w*\({{?)"({spelt})"', text), path


def test_the_public_header_stands_alone():
    assert '#include "' not in (ROOT / "api/include/ptxstep/ptxstep.hpp").read_text()
