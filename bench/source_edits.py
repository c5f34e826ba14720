"""Edits kernels in CUDA or Triton by rule: one edit that matters, and several that should not."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

# A name, with any member or subscripts, or a number, that is a whole operand.
OPERAND = r"(?<![\w.\])])(?:[A-Za-z_][\w.]*(?:\[[^\[\]]*\])*|\d[\d.]*f?)(?![\w.(\[])"
DECLARATION = r"^\s*(?:const )?(int|float|bool) (\w+) = "
ASSIGNMENT = r"^\s*()(\w+) = "
FIXED = re.compile(r'^\s*(//|# |#include|import|@|def |using|__global__|__device__|fragment|$)|"')
OTHER_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "^": "|", "+=": "-="}
OTHER_OPERATORS |= {"-=": "+=", "&&": "||"}
OTHER_TESTS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!="}
OTHER_FUNCTIONS = {"fmaxf": "fminf", "fminf": "fmaxf", "max": "min", "min": "max", "sum": "max"}
OTHER_FUNCTIONS |= {"maximum": "minimum", "minimum": "maximum", "expf": "exp2f", "exp": "exp2"}
OTHER_FUNCTIONS |= {"rsqrtf": "sqrtf", "rsqrt": "sqrt", "sqrt": "rsqrt", "log": "log2"}
OTHER_FUNCTIONS |= {"__shfl_xor_sync": "__shfl_down_sync", "__shfl_down_sync": "__shfl_up_sync"}
OTHER_FUNCTIONS |= {"__shfl_up_sync": "__shfl_down_sync", "atomicAdd": "atomicMax"}


@dataclass(frozen=True)
class Line:
    text: str
    origin: int  # The line of the original that it was made from, or 0.


@dataclass(frozen=True)
class Edit:
    rule: str
    index: int
    text: str


def lines_of(text: str) -> list[Line]:
    return [Line(each, number) for number, each in enumerate(text.splitlines(), 1)]


def text_of(lines: list[Line]) -> str:
    return "".join(line.text + "\n" for line in lines)


def indent_of(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def each_replacement(
    text: str, pattern: str, new: str | Callable[[re.Match[str]], str]
) -> Iterator[str]:
    for match in re.finditer(pattern, text):
        made = match.expand(new) if isinstance(new, str) else new(match)
        if made != match[0]:
            yield text[: match.start()] + made + text[match.end() :]


class Editor:
    def __init__(self, is_triton: bool, chance: random.Random) -> None:
        self.is_triton = is_triton
        self.chance = chance
        self.definition = ASSIGNMENT if is_triton else DECLARATION

    def real_edits(self, lines: list[Line]) -> list[Edit]:
        """In a random order in which the rules take turns."""
        by_rule: dict[str, list[Edit]] = {}
        names: dict[str, str] = {}
        for index, line in enumerate(lines):
            if line.origin == 0 or FIXED.search(line.text):
                continue
            for rule, texts in self.edits_of_line(line.text, names).items():
                by_rule.setdefault(rule, []).extend(Edit(rule, index, each) for each in texts)
            if match := re.match(self.definition, line.text):
                names[match[2]] = match[1]
        turns = []
        for edits in by_rule.values():
            self.chance.shuffle(edits)
            turns += [(turn + self.chance.random(), edit) for turn, edit in enumerate(edits)]
        return [edit for _, edit in sorted(turns, key=lambda each: each[0])]

    def edits_of_line(self, text: str, names: dict[str, str]) -> dict[str, Iterator[str]]:
        def other_name(match: re.Match[str]) -> str:
            alike = [name for name, kind in names.items() if kind == names.get(match[0])]
            return self.chance.choice(alike) if alike else match[0]

        def looked_up(pattern: str, table: dict[str, str]) -> Iterator[str]:
            return each_replacement(text, pattern, lambda match: table.get(match[0], match[0]))

        halved = r"\1 // 2" if self.is_triton else r"\1 / 2"
        bound = r"(range\(0, \w+)" if self.is_triton else r"(for .*; \w+ <=? \w+)"
        return {
            "operator": looked_up(r"(?<= )\S+(?= )", OTHER_OPERATORS),
            "comparison": looked_up(r"(?<= )\S+(?= )", OTHER_TESTS),
            "function": looked_up(r"\w+(?=\()", OTHER_FUNCTIONS),
            "integer": each_replacement(
                text, r"(?<![\w.])\d+(?![\w.])", lambda match: str(int(match[0]) + 1)
            ),
            "constant": each_replacement(
                text, r"\d+\.\d+", lambda match: f"{float(match[0]) * 1.01 + 0.001:.6f}"
            ),
            "operands": each_replacement(text, rf"({OPERAND}) ([-/<>]) ({OPERAND})", r"\3 \2 \1"),
            "variable": each_replacement(text, r"(?<![\w.])\w+\b(?! =|=|\()", other_name),
            "loop bound": each_replacement(text, bound, halved),
            "dropped term": each_replacement(text, rf" [-+*] {OPERAND}", ""),
            "dropped statement": each_replacement(
                text, r"^\s*(__syncthreads\(\);|\S+ [-+]= .*)$", ""
            ),
        }

    def with_harmless_edits(self, lines: list[Line]) -> list[Line]:
        """The caller must check that they are: the rules do not parse."""
        lines = list(lines)
        for change in (self.swap, self.rewrite, self.rewrite, self.rewrite, self.extract):
            change(lines)
        for change in (self.rename, self.rename, self.insert, self.insert):
            change(lines)
        return lines

    def definitions(self, lines: list[Line]) -> dict[int, str]:
        matches = (re.match(self.definition, line.text) for line in lines)
        return {index: match[2] for index, match in enumerate(matches) if match}

    def rename(self, lines: list[Line]) -> None:
        name = self.chance.choice(list(self.definitions(lines).values()))
        new = self.chance.choice(["my_", "the_", "local_"]) + name
        for index, line in enumerate(lines[1:], 1):
            lines[index] = replace(line, text=re.sub(rf"(?<![\w.]){name}\b(?!=)", new, line.text))

    def swap(self, lines: list[Line]) -> None:
        defined = self.definitions(lines)
        independent = [
            index
            for index, name in defined.items()
            if index + 1 in defined
            and indent_of(lines[index].text) == indent_of(lines[index + 1].text)
            and not re.search(rf"\b{name}\b", lines[index + 1].text)
        ]
        if independent:
            index = self.chance.choice(independent)
            lines[index], lines[index + 1] = lines[index + 1], lines[index]

    def rewrite(self, lines: list[Line]) -> None:
        rules = [
            (rf"({OPERAND}) \* ({OPERAND})", r"\2 * \1"),
            (rf"(?<=[=(\[])( ?)({OPERAND}) \+ ({OPERAND})(?! [*/%])", r"\1\3 + \2"),
            (rf"({OPERAND}) < ({OPERAND})", r"\2 > \1"),
            (rf" - ({OPERAND})", r" + (-\1)"),
            (r"^(\s*)(\S+) ([-+])= ([^;]*)", r"\1\2 = \2 \3 (\4)"),
            (rf"(?<![\w.])2(?:\.0f?)? \* ({OPERAND})", r"(\1 + \1)"),
            (r"\+\+(\w+)", r"\1 += 1"),
        ]
        choices = [
            (index, text)
            for index, line in enumerate(lines)
            if not FIXED.search(line.text)
            for pattern, new in rules
            for text in each_replacement(line.text, pattern, new)
        ]
        index, text = self.chance.choice(choices)
        lines[index] = replace(lines[index], text=text)

    def extract(self, lines: list[Line]) -> None:
        """Gives a product a name and a line of its own."""
        products = [
            (index, match)
            for index, line in enumerate(lines)
            if not FIXED.search(line.text) and not line.text.lstrip().startswith("for")
            for match in re.finditer(rf"{OPERAND} \* {OPERAND}", line.text)
        ]
        index, match = self.chance.choice(products)
        line = lines[index]
        named = f"product = {match[0]}" if self.is_triton else f"const auto product = {match[0]};"
        lines[index : index + 1] = [
            replace(line, text=indent_of(line.text) + named),
            replace(line, text=line.text[: match.start()] + "product" + line.text[match.end() :]),
        ]

    def insert(self, lines: list[Line]) -> None:
        index = self.chance.choice(list(self.definitions(lines)))
        unused = f"unused{len(lines)} = 3"
        texts = ["# A remark.", unused] if self.is_triton else ["// A remark.", f"int {unused};"]
        lines.insert(index, Line(indent_of(lines[index].text) + self.chance.choice(texts), 0))
