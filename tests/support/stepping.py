"""Records the kernels in tests/cli/steps, and reads what `step` says of them."""

from support.checking import line_of, zeros
from support.product import ROOT, assert_has, buffers
from support.snapshot_format import Reader

BUILDS = ROOT / "tests/cli/steps/builds.cu"
DEVICES = ROOT / "tests/cli/steps/devices.cu"


def record(ptxstep, source, kernel, grid, block, *options, name="a", inputs=None, status=0):
    count = max(4096 if kernel == "hashed" else 512, grid * block + 1)
    given = {"values": inputs} if inputs else {"count": count, "random": {"seed": 1, "min": -1}}
    spec = {
        "source": str(source),
        "kernel": kernel,
        "grid": grid,
        "block": block,
        "buffers": {"out": zeros("u32" if kernel == "hashed" else "f32", count)}
        | {"in": {"type": "f32"} | given},
        "args": buffers("out", "in"),
    }
    ptxstep("run", ptxstep.write("spec.json", spec), "-o", name, *options, status=status)
    return name


def step(ptxstep, *words, status=1):
    return ptxstep.json("step", *words, status=status)


def divergence(ptxstep, *words):
    finding = step(ptxstep, *words)["findings"][0]
    assert finding["kind"] == "divergence", finding
    return finding


def assert_blames(finding, source, mark, cause, **others):
    assert_has(finding, cause=cause, line=line_of(source, mark), **others)
    assert finding["source"].endswith(f"// {mark}")


def notes(report):
    return "\n".join(
        note for part in (report, *report["launches"]) for note in part.get("notes", [])
    )


def miscompiled(ptxstep, snapshot, right, wrong, *options):
    """Replays it with other PTX, and then says that it ran its own, as a faulty compiler would."""
    ptx = ptxstep("show", snapshot, "--code", "ptx").stdout
    assert right in ptx
    assert len(right) == len(wrong)
    ptxstep.write("wrong.ptx", ptx.replace(right, wrong))
    ptxstep("replay", snapshot, "--with", "wrong.ptx", "-o", "wrong", *options, status=1)
    own, forged = Reader(ptxstep.folder / snapshot), Reader(ptxstep.folder / "wrong")
    (own_code,), (code,) = own.of_type("code"), forged.of_type("code")
    code["ptx"] = forged.store(own.blob(own_code["ptx"]))
    text = forged.store(own.blob(own_code["source"]["main"]["text"]))
    code["source"] = {"main": {"name": own_code["source"]["main"]["name"], "text": text}}
    forged.rewrite()
    return "wrong"
