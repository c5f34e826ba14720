"""Counts how often `step` names the edited line, among harmless edits. Needs Triton, and no GPU.

python3 bench/step_blame.py build/ptxstep [tuning|held_out|KERNEL…] [--keep FOLDER] [--verbose]

Tune on workloads/blame/tuning alone: the figure that counts is that of workloads/blame/held_out.
"""

import argparse
import json
import os
import random
import runpy
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from source_edits import Editor, Line, lines_of, text_of

KERNELS = Path(__file__).resolve().parent / "workloads/blame"
EDITS_OF_A_KERNEL = 18
HARMLESS_VERSIONS = 6
VERDICTS = ("edited line", "among candidates", "no answer", "false cause")
TRUE_CAUSES = ("code", "control-flow", "race", "unwritten")


class Kernel:
    """One kernel's snapshots, in a folder: `a` is the original, and each other is an edit."""

    def __init__(self, program: Path, path: Path, folder: Path) -> None:
        self.program = program
        self.is_triton = path.suffix == ".triton"
        self.lines = lines_of(path.read_text())
        self.launch = self.lines[0].text.partition("run:")[2].split()
        self.editor = Editor(self.is_triton, random.Random(path.stem))
        self.folder = folder / path.stem
        self.folder.mkdir(parents=True, exist_ok=True)

    def ptxstep(self, *words: str) -> tuple[int, Any]:
        command = [str(self.program), *words, "--device", "cpu", "--timeout", "5", "--json"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        return done.returncode, json.loads(done.stdout or "{}")

    def write(self, name: str, lines: list[Line]) -> str | None:
        """The file to run, or nothing if Triton refuses the source."""
        source = self.folder / (name + (".py" if self.is_triton else ".cu"))
        source.write_text(text_of(lines))
        if not self.is_triton:
            return source.name
        ptx = compile_triton(source, self.launch)
        source.with_suffix(".ptx").write_text(ptx)
        return f"{name}.ptx" if ptx else None

    def replay(self, name: str, lines: list[Line]) -> int:
        code = self.write(name, lines)
        if code is None:
            return 2
        status, report = self.ptxstep("replay", "a", "--with", code, "-o", name, "--force")
        return 2 if any(each["kind"] == "hang" for each in report.get("findings", [])) else status

    def record_original(self) -> None:
        # Triton adds two pointers to scratch memory, which these kernels do not use.
        added = ["--block", "128", "--shared-bytes", "16384", "--arg", "null", "--arg", "null"]
        launch = self.launch + (added if self.is_triton else [])
        code = self.write("a", self.lines) or ""
        status, report = self.ptxstep("run", code, *launch, "-o", "a", "--force")
        if status != 0:
            raise SystemExit(f"{self.folder.name} does not run: {report}")

    def cases(self) -> list[dict[str, Any]]:
        """Edits that change the outputs, each made to a version that did not."""
        listing = self.folder / "cases.json"
        if listing.exists():
            return list(json.loads(listing.read_text()))
        self.record_original()
        versions: list[list[Line]] = []
        while len(versions) < HARMLESS_VERSIONS:
            lines = self.editor.with_harmless_edits(self.lines)
            versions += [lines] if self.replay("harmless", lines) == 0 else []
        offers = [iter(self.editor.real_edits(lines)) for lines in versions]
        cases: list[dict[str, Any]] = []
        while len(cases) < EDITS_OF_A_KERNEL:
            turn = len(cases) % HARMLESS_VERSIONS
            lines, edit = list(versions[turn]), next(offers[turn])
            origin = lines[edit.index].origin
            lines[edit.index] = Line(edit.text, origin)
            case = {"name": f"b{len(cases)}", "rule": edit.rule, "a": origin, "b": edit.index + 1}
            is_new = all((each["rule"], each["a"]) != (edit.rule, origin) for each in cases)
            if is_new and self.replay(f"b{len(cases)}", lines) == 1:
                cases.append(case)
        listing.write_text(json.dumps(cases))
        return cases

    def judge(self, case: dict[str, Any]) -> tuple[str, str]:
        def is_edited(finding: dict[str, Any]) -> bool:
            side = "a" if Path(finding.get("file", "")).stem == "a" else "b"
            return bool(finding.get("line") == case[side])

        findings = self.ptxstep("step", "a", case["name"])[1].get("findings", [])
        found = [each for each in findings if each["kind"] == "divergence"]
        if not found:
            return "no answer", ""
        said = f"{Path(found[0].get('file', '')).name}:{found[0].get('line')} {found[0]['message']}"
        if found[0]["cause"] == "undetermined":
            return "among candidates" if any(map(is_edited, found)) else "no answer", said
        is_right = is_edited(found[0]) and found[0]["cause"] in TRUE_CAUSES
        return "edited line" if is_right else "false cause", said

    @contextmanager
    def sources_hidden(self) -> Iterator[None]:
        """A Triton kernel's snapshot holds only the path of its source."""
        original = self.folder / "a.py"
        hidden = original.rename(original.with_suffix(".hidden"))
        try:
            yield
        finally:
            hidden.rename(original)


def compile_triton(source: Path, launch: list[str]) -> str:
    import triton
    from triton.backends.compiler import GPUTarget

    try:
        kernel = runpy.run_path(str(source))["kernel"]
        given = [word for flag, word in zip(launch, launch[1:], strict=False) if flag == "--arg"]
        types = [
            "*" + each.partition("=")[2][:3].replace("f", "fp") if "=" in each else "i32"
            for each in given
        ]
        aligned = {(i,): [["tt.divisibility", 16]] for i, each in enumerate(types) if "*" in each}
        signature = dict(zip(kernel.arg_names, types, strict=True))
        request = triton.compiler.ASTSource(kernel, signature, attrs=aligned)
        return str(triton.compile(request, target=GPUTarget("cuda", 90, 32)).asm["ptx"])
    except (triton.CompilationError, RuntimeError, SyntaxError):
        return ""


def count(kernel: Kernel, tally: Counter[str], is_verbose: bool) -> None:
    for case in kernel.cases():
        verdict, said = kernel.judge(case)
        tally[verdict] += 1
        if is_verbose and verdict != VERDICTS[0]:
            print(f"{kernel.folder.name} {case}: {verdict}: {said}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("chosen", nargs="*", help="sets or kernels (default: all)")
    parser.add_argument("--keep", type=Path, help="keep the edits here, and use them again")
    parser.add_argument("--verbose", action="store_true", help="list what was not named")
    given = parser.parse_args()
    # Triton's cache does not tell apart two files with the same text.
    os.environ["TRITON_ALWAYS_COMPILE"] = "1"
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRITON_CACHE_DIR"] = scratch
        for path in sorted(KERNELS.glob("*/*")):
            group = path.parent.name
            if given.chosen and not {group, path.stem} & set(given.chosen):
                continue
            kernel = Kernel(given.program.resolve(), path, (given.keep or Path(scratch)).resolve())
            language = "Triton" if kernel.is_triton else "CUDA"
            count(kernel, tallies[f"{group}, {language}"], given.verbose)
            if kernel.is_triton:
                with kernel.sources_hidden():
                    count(kernel, tallies[f"{group}, Triton, from PTX alone"], given.verbose)
    print("| kernels | edits | " + " | ".join(VERDICTS) + " |\n" + "|---" * 6 + "|")
    for name, tally in sorted(tallies.items()):
        print(f"| {name} | {tally.total()} | " + " | ".join(str(tally[v]) for v in VERDICTS) + " |")


main()
