"""Reads from ptxas's machine code which of a PTX file's sums it fused, and with which product."""

import re
import struct
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

UNFUSED, UNCLEAR, MIXED = "unfused", "unclear", "mixed"
Choice = int | str  # The source that holds the fused product, or one of those words.

REAL = r"(\.ftz)?(\.sat)?\.(b?f16(x2)?|f32|f64)"
SUM = re.compile(rf"(add|sub){REAL}")
PRODUCT = re.compile(rf"mul{REAL}|(div|rcp)\.(approx|full){REAL}")
MACHINE_LINE = re.compile(
    r"line (\d+)|^\s+/\*[0-9a-f]+\*/\s+(?:@\S+ )?(\S+) ?([^;]*);|^\.text", re.M
)


@dataclass
class Instruction:
    line: int
    opcode: str
    operands: list[str]
    # For each source, the last instruction before this one in the text that wrote it.
    makers: list["Instruction | None"] = field(default_factory=list, repr=False)


def with_own_lines(text: str) -> str:
    """Puts each instruction on a line of its own, after a .loc that names that line."""
    text = re.sub(r"//.*|^\s*\.(loc|file)\s.*", "", text, flags=re.M)
    text = re.sub(r"\.section\s+\.debug\w+\s*\{[^}]*\}", "", text)
    lines: list[str] = []
    for statement in re.findall(r"[^;]*;|[^;]+", text):
        # What comes before an instruction: a function's heading, braces and labels.
        parts = re.fullmatch(
            r"((?:.*?\)[^(){]*\{)??(?:\s|[{}]|[$\w]+:(?!:))*)([@a-z].*;)", statement, re.S
        )
        if parts:
            lines += parts[1].strip().splitlines()
            lines += [f".loc 1 {len(lines) + 2} 0", " ".join(parts[2].split())]
        else:
            lines += statement.strip().splitlines()
    return "\n".join([*lines, '.file 1 "kernel.ptx"', ""])


def read_ptx(text: str) -> list[Instruction]:
    instructions = []
    makers: dict[str, Instruction] = {}
    for line, opcode, rest in re.findall(r"\.loc 1 (\d+) 0\n(?:@\S+ )?([\w.:]+)(.*);", text):
        operands = [word.strip() for word in re.findall(r"\s*\{[^}]*\}|[^,]+", rest)]
        each = Instruction(int(line), opcode, operands, [makers.get(o) for o in operands[1:]])
        instructions.append(each)
        for name in (
            re.findall(r"[%\w]+", operands[0]) if operands and "[" not in operands[0] else []
        ):
            makers[name] = each
    return instructions


def read_machine_code(listing: str) -> dict[int, list[Instruction]]:
    by_line = defaultdict(list)
    makers: dict[str, Instruction] = {}
    line = 0
    for number, opcode, rest in MACHINE_LINE.findall(listing):
        line = int(number or line)
        if opcode:
            operands = [re.sub(r"^-?\|?(U?R\d+).*", r"\1", word) for word in rest.split(", ")]
            each = Instruction(line, opcode, operands, [makers.get(o) for o in operands[1:]])
            by_line[line].append(each)
            makers[operands[0].strip()] = each
    return by_line


def origin(value: Instruction | None, *copies: str) -> Instruction | None:
    while value and value.opcode.startswith(copies):
        value = next((maker for maker in reversed(value.makers) if maker), None)
    return value


def product_behind(value: Instruction | None) -> Instruction | None:
    value = origin(value, "mov", "neg", "cvt.f32.f32", "cvt.ftz.f32.f32")
    return value if value and PRODUCT.fullmatch(value.opcode) else None


def is_fused(code: Instruction) -> bool:
    # A sum of halves may be written as a product with 1.
    return "FMA" in code.opcode and not (code.opcode[0] == "H" and code.operands[2:4] == ["1", "1"])


def is_sum(code: Instruction) -> bool:
    return code.opcode.startswith(("FADD", "DADD", "HADD2", "FFMA", "DFMA", "HFMA2"))


def fused_source(
    ptx: Instruction, code: Instruction, lines: dict[int, list[Instruction]]
) -> Choice:
    """The source that is not the machine instruction's addend."""
    products = [product_behind(maker) for maker in ptx.makers]
    if bool(products[0]) != bool(products[1]):
        return 0 if products[0] else 1
    sources = [origin(maker, "mov", "neg") for maker in ptx.makers]
    addend = origin(code.makers[-1], "MOV", "IMAD.MOV")
    is_addend = [bool(addend and source and addend.line == source.line) for source in sources]
    if is_addend[0] != is_addend[1]:
        return 1 if is_addend[0] else 0
    if not products[0]:
        is_literal = [word[0].isdigit() for word in ptx.operands[1:]]
        return is_literal.index(False) if is_literal[0] != is_literal[1] else UNCLEAR
    # The addend is a copy of an equal product elsewhere, or was made in another block.
    is_kept = [any("MUL" in each.opcode for each in lines[p.line]) for p in products if p]
    if is_kept[0] != is_kept[1]:
        return 1 if is_kept[0] else 0
    return UNCLEAR


@dataclass
class Sum:
    choice: Choice
    follows_product: bool


def assemble(ptxas: str, path: Path, *options: str) -> Path:
    cubin = path.with_suffix(".cubin")
    subprocess.run(
        [ptxas, "-arch=sm_90a", "-w", *options, path, "-o", cubin], capture_output=True, check=True
    )
    return cubin


def code_in(cubin: Path) -> dict[bytes, bytes]:
    """Each kernel's machine code, by its section's name."""
    elf = cubin.read_bytes()
    table, size, count, names_index = struct.unpack_from("<Q10xHHH", elf, 0x28)
    sections = [struct.unpack_from("<I20xQQ", elf, table + i * size) for i in range(count)]
    names = sections[names_index][1]
    by_name = {
        elf[names + name : elf.index(0, names + name)]: elf[start : start + length]
        for name, start, length in sections
    }
    return {name: code for name, code in by_name.items() if name.startswith(b".text.")}


def disassemble(nvdisasm: str, cubin: Path) -> str:
    command = [nvdisasm, "--print-code", "--print-line-info", "--no-dataflow", str(cubin)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def read_sums(text: str, listing: str) -> dict[int, Sum]:
    """By line. A sum that left no machine code of its own, being dead or merged, is left out."""
    lines = read_machine_code(listing)
    sums = {}
    for ptx in read_ptx(text):
        if SUM.fullmatch(ptx.opcode):
            copies = [code for code in lines[ptx.line] if is_sum(code)]
            choices = {fused_source(ptx, c, lines) if is_fused(c) else UNFUSED for c in copies}
            if len(choices) > 1 and UNFUSED not in choices:
                choices.discard(UNCLEAR)
            if choices:
                choice = choices.pop() if len(choices) == 1 else MIXED
                sums[ptx.line] = Sum(choice, any(map(product_behind, ptx.makers)))
    return sums
