"""Specs for tests/cli/faults/shrinking.cu, and a look inside what `shrink` wrote."""

import numpy as np
from support.checking import FAULTS, zeros
from support.product import buffers
from support.snapshot_format import Reader

COUNT = 4096
BAD_PLACE = 2500
BAD_INDEX = 2**30 + 12345
GRID = {"grid": [16, 4], "block": 64}
PLACE_KEYS = ("kind", "line", "ptx_line", "block", "thread", "buffer", "index", "address", "other")


def payload(seed, count=COUNT):
    """Every value is a secret, which no stand-in or index has the bytes of."""
    return np.random.default_rng(seed).uniform(1001.1, 1999.9, count).astype(np.float32)


def indices(bad=BAD_INDEX):
    values = np.random.default_rng(0).permutation(COUNT).astype(np.int32)
    values[BAD_PLACE] = bad
    return values


def launch(kernel, *arguments, **shape):
    args = [buffers(each)[0] if isinstance(each, str) else each for each in arguments]
    return {"kernel": kernel, "args": args} | GRID | shape


def gather(scale=1.0):
    return launch("gather", "out", "x", "idx", {"i32": COUNT}, {"f32": scale})


def record(ptxstep, launches, *options, status=1, source=None, **contents):
    """Runs the launches into the snapshot "whole". A buffer is an array, or else as in a spec."""
    listed = {"out": zeros("f32", COUNT)} | {
        name: {"file": ptxstep.write(f"{name}.npy", each)} if isinstance(each, np.ndarray) else each
        for name, each in contents.items()
    }
    fields = {"source": source or str(FAULTS / "shrinking.cu"), "buffers": listed}
    spec = ptxstep.write("spec.json", fields | {"launches": launches})
    return ptxstep.json("run", spec, "-o", "whole", *options, status=status)


def record_through_table(ptxstep):
    """Each block reads through a pointer of its own, and one of them far out of bounds."""
    idx = np.zeros(COUNT, np.int32)
    idx[BAD_PLACE] = BAD_INDEX
    launches = [
        launch("make_table", "table", "x", grid=64, block=1),
        launch("through_table", "out", "table", "idx", grid=64),
    ]
    return record(ptxstep, launches, x=payload(1), idx=idx, table=zeros("u64", 64))


def shrink(ptxstep, *options):
    return ptxstep.json("shrink", "whole", "-o", "small", *options)


def place_of(finding):
    return {key: finding.get(key) for key in PLACE_KEYS}


def kept(report, name, launch_number=-1):
    """The byte ranges of a buffer that the report says remain."""
    (buffer,) = [b for b in report["launches"][launch_number]["buffers"] if b["name"] == name]
    return [(each["offset"], each["bytes"]) for each in buffer["kept"]]


def everything_in(folder):
    reader = Reader(folder)
    return b"".join([(folder / "journal.jsonl").read_bytes(), *map(reader.chunk, reader.index)])


def survivors(folder, secrets):
    """The places of those secrets that are anywhere in the snapshot's memory or records."""
    reader = Reader(folder)
    blobs = [buffer for each in reader.of_type("launch") for buffer in each["buffers"]]
    blobs += [change for each in reader.of_type("outcome") for change in each["changed"]]
    memory = b"".join(reader.blob(each["contents"]) for each in blobs)
    words = set(np.frombuffer(memory, np.uint32).tolist())
    text = (folder / "journal.jsonl").read_text()
    return [
        place
        for place, secret in enumerate(secrets)
        if int(secret.view(np.uint32)) in words or (len(str(secret)) > 7 and str(secret) in text)
    ]
