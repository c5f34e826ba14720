"""Runs the kernels in tests/cli/faults under `--check`."""

from support.product import ROOT

FAULTS = ROOT / "tests/cli/faults"


def line_of(source, mark):
    lines = (FAULTS / source).read_text().splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"// {mark}")]
    return number


def zeros(kind, count):
    return {"type": kind, "count": count, "fill": 0}


def spec_for(ptxstep, source, **fields):
    shape = {} if "launches" in fields else {"grid": 1, "block": 1}
    return ptxstep.write("spec.json", {"source": str(FAULTS / source)} | shape | fields)


def findings(ptxstep, *words):
    return ptxstep.json(*words, "--check", status=1)["findings"]


def the_finding(ptxstep, *words):
    (finding,) = findings(ptxstep, *words)
    return finding


def assert_clean(ptxstep, *words):
    assert ptxstep.json(*words, "--check")["findings"] == []
