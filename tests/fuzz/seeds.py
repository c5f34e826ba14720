"""Makes each fuzz target's first inputs from the repository's examples, fixtures and tests.

    PYTHONPATH=tests build/venv/bin/python -m fuzz.seeds FOLDER

targets.hpp says what the parts of each input are.
"""

import ast
import io
import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
from support.asynchronous.case import HEADER, noise
from support.asynchronous.recording import all_cases, read_recording
from support.product import EXAMPLES, FIXTURES, ROOT, Product
from support.snapshot_format import NULL, Reader
from tensor_cores import kernels as matrix_kernels
from tensor_cores.test_forms import CASES as MATRIX_CASES

TESTS = ROOT / "tests"
EDGE_VALUES = noise("fuzz", 2048, "f32").tobytes()
# The kernel that the cases in tests/ptx expect around them, with data in its registers.
KERNEL_START = """.entry k(.param .u64 buffer) {
.reg .pred p, p<10>; .reg .b16 h, h<10>; .reg .b32 t, r, r<10>; .reg .b64 out, mine, l, l<10>;
ld.param.u64 out, [buffer]; mov.u32 t, %tid.x; mad.wide.u32 mine, t, 4, out;
"""
LOADS = """mad.wide.u32 l, t, 32, out; ld.v2.b64 {l1, l2}, [l]; ld.v4.b32 {r1, r2, r3, r4}, [l+16];
ld.v4.b16 {h1, h2, h3, h4}, [l]; setp.lt.u32 p1, t, 7; mad.wide.u32 l4, t, 32, out;
mov.b32 r, r4; mov.b16 h, h4; mov.b64 l3, l2; setp.lt.s32 p, r1, 0; setp.lt.s32 p2, r2, 0;
setp.lt.s32 p3, r3, 0;
"""
MIX = "xor.b64 l1, l1, l; xor.b32 r1, r1, r; xor.b16 h1, h1, h;"
STORES = "st.b64 [l4], l1; st.b32 [l4+8], r1; st.b16 [l4+12], h1; @p st.b16 [l4+14], 1;\n"


def joined(*parts):
    return b"\n=====\n".join(p if isinstance(p, bytes) else str(p).encode() for p in parts)


def files(folder, *patterns):
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def cpp_strings(*patterns):
    literal = re.compile(r'R"\((.*?)\)"|"((?:[^"\\\n]|\\.)*)"', re.S)
    escapes = {r"\n": "\n", r"\t": "\t", r"\r": "\r", r"\"": '"'}
    return [
        raw or re.sub(r"\\.", lambda escape: escapes.get(escape[0], escape[0]), plain)
        for path in files(TESTS, *patterns)
        for raw, plain in literal.findall(re.sub(r"#include.*", "", path.read_text()))
    ]


def one_of_each(items, key):
    return list({key(item): item for item in items}.values())


def small_kernels():
    for path in files(TESTS, "ptx/kernels/*.txt"):
        text = path.read_text()
        given = dict(re.findall(r"^//! (grid|block|shared|cluster): (\d+)", text, re.M))
        before, _, body = text.rpartition("// The kernel.\n")
        module = re.sub(r"//.*\n", "\n", f"{HEADER}{before}{KERNEL_START}{body}}}\n")
        shape = [given.get(key, 1) for key in ("grid", "block", "shared", "cluster")]
        yield module, "{} {} {} {} 0".format(*shape), b""


def instruction_kernels():
    def register(name):
        number = {"x": "", "y": "5", "a": "1", "b": "2", "c": "3", "d": "4"}[name[1]]
        return {"p": "p", "16": "h", "32": "r", "64": "l"}[name[2]] + number

    forms = (TESTS / "ptx/recorded/h100/forms.txt").read_text().splitlines()
    lines = [re.sub(r"%([abcdxy])(p|16|32|64)", register, form.split("\t")[0]) for form in forms]
    lines = [re.sub(r"%global|%generic", "l4", line).replace("%mask", "-1") for line in lines]
    lines = [line for line in lines if not re.search(r"%(shared|policy|[hw]\d)", line)]
    for path in files(TESTS, "ptx/instructions/*.txt"):
        lines += re.findall(r"^([^/\n].*) => (?!unsupported|invalid)", path.read_text(), re.M)
    lines = one_of_each(lines, lambda line: tuple(re.split(r"[. ]", line)[:2]))
    lines.append("mul.f32 r5, r1, r2; add.f32 r, r5, r3")
    for start in range(0, len(lines), 8):
        # Each line takes the results of those before it, so that none is lost.
        body = "".join(f"{line}; {MIX}\n" for line in lines[start : start + 8])
        yield f"{HEADER}{KERNEL_START}{LOADS}{body}{STORES}}}\n", "1 33 0 1 0", EDGE_VALUES


def with_map_in_text(kernel, offset, recorded):
    """The kernel makes its own tensor map, whose fields can then be changed as numbers."""
    words = np.frombuffer(bytes.fromhex(recorded), np.uint32)
    stores = "".join(f"@first st.u32 [map+{8 + 4 * i}], {word};\n" for i, word in enumerate(words))
    return kernel.replace(
        "mov.u64 map, map_bytes; cvta.param.u64 map, map;",
        f"ld.param.u64 map, [map_bytes]; ld.param.u64 l, [buffer]; add.u64 l, l, {offset};\n"
        f"@first st.u64 [map], l;\n{stores}",
    )


def hopper_kernels():
    for case in one_of_each(MATRIX_CASES, lambda case: case.group):
        shape = f"1 {case.threads} {case.shared_bytes} 1 0"
        yield matrix_kernels.module([case]), shape, EDGE_VALUES
    records = read_recording(FIXTURES / "asynchronous/h100.json.xz")
    small = [case for case in all_cases() if case.tile_bytes <= 4096]
    for case in one_of_each(small, lambda case: tuple(re.split(r"[ .]", case.name)[:2])):
        text = case.kernel("k")
        if case.tensor_map:
            text = with_map_in_text(text, case.tensor_map.offset, records[case.name]["map"])
        yield HEADER + text, f"{case.blocks} {case.threads} 0 {case.blocks} 0", bytes(8)


def executor():
    return [
        joined(*parts) for parts in (*small_kernels(), *instruction_kernels(), *hopper_kernels())
    ]


def ptx():
    modules = [text.encode() for text, _, _ in (*small_kernels(), *hopper_kernels())]
    modules += [(HEADER + text).encode() for text in cpp_strings("ptx/syntax_test.cpp")]
    return modules + [path.read_bytes() for path in files(TESTS, "ptx/fixtures/*.ptx")]


def image():
    return [path.read_bytes() for path in files(TESTS, "ptx/fixtures/*bin")]


def source():
    return [path.read_bytes() for path in files(EXAMPLES, "*/*.cu")]


def spec():
    texts = [path.read_text() for path in files(EXAMPLES, "*/*.json")]
    frame = '{{"source": "k.cu", "grid": 4, "block": 1,\n{}}}'.format
    for text in cpp_strings("harness/spec*_test.cpp"):
        if '":' in text:
            texts += [text, frame(text), frame(f'"buffers": {{"x": {{{text}}}}}')]
            texts += [frame(f'"buffers": {{"x": {{"file": "x.npy"}}}}, "args": [{text}]')]
    return [re.sub(r'\w+\.cu"', 'k.cu"', text).encode() for text in texts]


def flags():
    texts = cpp_strings("harness/spec*_test.cpp")
    return [joined(text, "4x2") for text in texts if re.search(r"[\[:=]", text)]


def npy():
    return [path.read_bytes() for path in files(TESTS, "harness/data_fixtures/*.npy")]


def table():
    texts = [text for text in cpp_strings("harness/*_test.cpp") if re.search(r"\d\n", text)]
    texts += [
        "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n2 1 1 2\n2 1 3 4\n",
        "%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n3\n",
    ]
    forms = [("f32", "utf-8"), ("i16", "utf-16"), ("c64", "utf-8-sig"), ("e4m3", "utf-32")]
    return [joined(text.encode(encoding), name) for text in texts for name, encoding in forms]


def view():
    views = [text for text in cpp_strings("replay/views*_test.cpp") if re.match(r"\w+\[", text)]
    indices = [np.int32(each).tobytes() for each in ([0, 2, 4, 4, 7], [0, 2, 1, 4, 0, 2, 3] * 4)]
    return [joined(text, EDGE_VALUES[:512], EDGE_VALUES[512:1024], *indices) for text in views]


def without_other_kernels(text, wanted):
    """Blanks them, since a trace names instructions by their offsets."""
    return re.sub(
        rb"\.visible \.entry (\w+)\(.*?\n}",
        lambda kernel: kernel[0] if kernel[1] in wanted else re.sub(rb".", b" ", kernel[0]),
        text,
        flags=re.S,
    )


def opened_up(folder):
    reader, blobs = Reader(folder), []
    wanted = {launch["kernel"].encode() for launch in reader.of_type("launch")}
    for code in reader.of_type("code"):
        if "ptx" in code:
            code.pop("binary", None)

    def take_blob(found):
        if found[2] == NULL:
            return found[0]
        data = reader.blob({"size": int(found[1]), "root": found[2]})
        blobs.append(without_other_kernels(data, wanted))
        return f'"size":#{len(blobs)},"root":"@{len(blobs)}"'

    journal = "\n".join(json.dumps(record, separators=(",", ":")) for record in reader.records)
    journal = re.sub(r'"size":(\d+),"root":"(\w+)"', take_blob, journal)
    return joined(journal, *blobs)


def snapshot():
    with tempfile.TemporaryDirectory() as name:
        ptxstep = Product(Path(name), "cpu", {})
        ptxstep("shrink", FIXTURES / "v1/out-of-bounds", "--redact", "--device", "cpu", "-o", "s")
        folders = [*files(FIXTURES, "v1/*/", "sweep/*/"), ptxstep.folder / "s"]
        return [opened_up(folder) for folder in folders]


def trace():
    return [seed for seed in map(opened_up, files(FIXTURES, "traces/*/")) if len(seed) < 200_000]


def folder():
    seeds = []
    names = ["journal.jsonl", "chunks.index", "chunks.pack"]
    for path in files(FIXTURES, "v1/pointers/", "v1/assert/"):
        manifest = (path / "snapshot.json").read_text()
        for number, name in enumerate(names, 1):
            manifest = re.sub(rf'(?<="{name}": )\d+', f"#{number}", manifest)
        for text in manifest, manifest.replace("true", "false"):
            seeds.append(joined(text, *[(path / name).read_bytes() for name in names]))
    return seeds


def packed():
    seeds = [(FIXTURES / "v1/pointers.zip").read_bytes()]
    # The less there is between the headers, the more changes fall on them.
    manifest = (FIXTURES / "v1/pointers/snapshot.json").read_text().replace("true", "false")
    members = {
        "snapshot.json": manifest,
        "journal.jsonl": "",
        "chunks.index": "",
        "chunks.pack": "",
    }
    for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        for zip64_from in 0, zipfile.ZIP64_LIMIT:
            out = io.BytesIO()
            with (
                mock.patch("zipfile.ZIP64_LIMIT", zip64_from),
                zipfile.ZipFile(out, "w", method) as archive,
            ):
                for name, text in members.items():
                    with archive.open(f"s/{name}", "w", force_zip64=zip64_from == 0) as member:
                        member.write(text.encode())
            seeds.append(out.getvalue())
    return seeds


def debugger():
    scripts = [
        "\n".join(str(word.value) for word in call.args if isinstance(word, ast.Constant))
        for call in ast.walk(ast.parse((TESTS / "cli/test_debug.py").read_text()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "debug"
    ]
    scripts += re.findall(r"^\(ptxstep\) (.*)", (ROOT / "docs/debug.md").read_text(), re.M)
    for_stpmv = [re.sub(r"\b(y|tile|part)\b", "x", text).replace("k.cu:", "") for text in scripts]
    for_any = [re.sub(r"\bx\b(?<!\.x)", "arg0", text) for text in for_stpmv]
    return [joined(text, 0) for text in for_stpmv] + [
        joined(text, 1 + i % 3) for i, text in enumerate(for_any)
    ]


MAKERS = [ptx, image, source, executor, spec, flags, npy, table, view]
MAKERS += [snapshot, trace, folder, packed, debugger]
SEEDS = {make.__name__: make for make in MAKERS}


def write_seeds(seeds, destination):
    destination.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (destination / f"seed-{number:04}").write_bytes(seed)


if __name__ == "__main__":
    for target, make in SEEDS.items():
        write_seeds(make(), Path(sys.argv[1]) / target)
