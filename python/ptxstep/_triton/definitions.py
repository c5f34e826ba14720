"""Loads a kernel from a Python file without running the program that the file may also be."""

import ast
import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


@dataclass
class Definition:
    kernel: Any = None
    """With its autotuner and heuristics, if those could be made."""
    failures: list[str] = field(default_factory=list)
    """The statements that it seemed to need, and that raised an exception."""


def find_function(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    """A host function may share its kernel's name, so a decorated one is preferred."""
    found = [
        each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) and each.name == name
    ]
    found.sort(key=lambda each: (not each.decorator_list, each.col_offset, -each.lineno))
    return found[0] if found else None


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)


def _statements_around(
    body: list[ast.stmt], function: ast.FunctionDef | None
) -> Iterator[ast.stmt]:
    """The module's statements, and those of each scope that the function is nested in."""
    for statement in body:
        is_scope = isinstance(statement, ast.FunctionDef | ast.ClassDef) or _is_main_guard(
            statement
        )
        if is_scope and statement is not function and function in [*ast.walk(statement)]:
            yield from _statements_around(getattr(statement, "body", []), function)
        elif not _is_main_guard(statement):
            yield statement


def _names_read(code: CodeType) -> set[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {each.argval for each in dis.get_instructions(code) if each.opname in loads}
    return names.union(
        *(_names_read(each) for each in code.co_consts if isinstance(each, CodeType))
    )


def _names_written(statement: ast.stmt, code: CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_NAME"}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return names
    # A list of configurations is often filled in a loop.
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "update"):
            names.add(ast.unparse(node.value))
    return names


def _is_always_needed(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.names[0].name == "*"
    return isinstance(statement, ast.Expr) and ast.unparse(statement).startswith("sys.path.")


def _module_for(path: Path) -> ModuleType:
    """Imports then work as they would from the file, be it a script or part of a package."""
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.path[:0] = [str(root), str(Path.cwd())]
    sys.path.append(str(path.parent))
    module = ModuleType("ptxstep_edited_file")
    module.__file__ = str(path)
    module.__package__ = ".".join(path.parent.relative_to(root).parts)
    sys.modules[module.__name__] = module
    return module


def load_definition(path: Path, tree: ast.Module, name: str) -> Definition:
    """Runs only the statements that define `name`, and those that they need in turn."""

    def compiled(statement: ast.stmt) -> CodeType:
        futures = [each for each in tree.body if getattr(each, "module", "") == "__future__"]
        return compile(ast.Module([*futures, statement], []), str(path), "exec")

    function = find_function(tree, name)
    waiting = {
        statement: compiled(statement)
        for statement in _statements_around(tree.body, function)
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) or not _leaves_scope(statement)
    }
    chosen: dict[ast.stmt, CodeType] = {}
    needed = {name}
    while more := [
        statement
        for statement, code in waiting.items()
        if _is_always_needed(statement) or _names_written(statement, code) & needed
    ]:
        for statement in more:
            chosen[statement] = waiting.pop(statement)
            needed |= _names_read(chosen[statement])

    definition = Definition()
    names = vars(_module_for(path))
    for statement in sorted(chosen, key=lambda each: each.lineno):
        try:
            exec(chosen[statement], names)
        except Exception as error:
            definition.failures.append(f"line {statement.lineno} raised {error!r}")
            # An autotuner's configurations may need a GPU, and the kernel itself does not.
            if statement is function and len(function.decorator_list) > 1:
                del function.decorator_list[:-1]
                exec(compiled(function), names)
        if statement is function:
            definition.kernel = names.get(name)
    if definition.kernel is None or not (function and function.decorator_list):
        definition.kernel = names.get(name)
    return definition


def _leaves_scope(statement: ast.stmt) -> bool:
    """Whether a statement of an enclosing function cannot run outside it."""
    try:
        compile(ast.Module([statement], []), "", "exec")
    except SyntaxError:
        return True
    return False
