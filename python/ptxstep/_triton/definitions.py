"""Loads a kernel from a Python file without running the program that the file may also be."""

import ast
import copy
import dis
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .literals import EDITED_MODULE
from .recorded import Refusal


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


def without_namesakes(tree: ast.Module, name: str, caller: str) -> ast.Module:
    """Tests often each define their own `kernel`. `caller` is the function that made the launch."""

    def is_kernel(node: ast.AST) -> bool:
        return isinstance(node, ast.FunctionDef) and node.name == name and bool(node.decorator_list)

    def defines_it(node: ast.AST) -> bool:
        return isinstance(node, ast.FunctionDef) and not is_kernel(node) and holds_it(node)

    def holds_it(node: ast.AST) -> bool:
        return any(map(is_kernel, ast.walk(node)))

    if sum(map(is_kernel, ast.walk(tree))) < 2:
        return tree
    tree = copy.deepcopy(tree)
    is_callers = any(defines_it(each) and each.name == caller for each in _functions_in(tree))
    for owner in [each for each in ast.walk(tree) if isinstance(each, ast.Module | ast.ClassDef)]:
        owner.body = [
            each
            for each in owner.body
            if not (is_callers and is_kernel(each))
            and not (defines_it(each) and all(f.name != caller for f in _functions_in(each)))
        ] or [ast.Pass(lineno=1, col_offset=0)]
    left = [each for each in _functions_in(tree) if is_kernel(each)]
    if len(left) != 1:
        raise Refusal(
            f"it defines {name} more than once, and the snapshot does not show which one ran; "
            "give a file that has only that one"
        )
    return tree


def _functions_in(node: ast.AST) -> list[ast.FunctionDef]:
    return [each for each in ast.walk(node) if isinstance(each, ast.FunctionDef)]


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


def _provides(statement: ast.stmt, code: CodeType, module: str, function: str) -> bool:
    """A snapshot names the function, so only a definition or an import may be run for it."""
    is_import = isinstance(statement, ast.Import | ast.ImportFrom)
    if module == EDITED_MODULE:
        is_named = function.partition(".")[0] in _names_written(statement, code)
        return is_named and (is_import or isinstance(statement, ast.FunctionDef))
    return is_import and not set(module.split(".")).isdisjoint(
        re.findall(r"\w+", ast.unparse(statement))
    )


def _module_for(path: Path) -> ModuleType:
    """Imports then work as they would from the file, be it a script or part of a package."""
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.argv = [str(path)]
    sys.path[:0] = [str(root), str(Path.cwd())]
    sys.path.append(str(path.parent))
    module = ModuleType(EDITED_MODULE)
    module.__file__ = str(path)
    module.__package__ = ".".join(path.parent.relative_to(root).parts)
    sys.modules[module.__name__] = module
    return module


def load_definition(
    path: Path, tree: ast.Module, name: str, passed: Iterable[tuple[str, str]]
) -> Definition:
    """Runs only the statements that define `name`, and those that they need in turn.

    `passed` has the module and the name of each function that a launch gives the kernel.
    """

    def compiled(statement: ast.stmt) -> CodeType:
        futures = [each for each in tree.body if getattr(each, "module", "") == "__future__"]
        return compile(ast.Module([*futures, statement], []), str(path), "exec")

    function = find_function(tree, name)
    waiting = {
        statement: compiled(statement)
        for statement in _statements_around(tree.body, function)
        if _may_define(statement, function)
    }
    chosen: dict[ast.stmt, CodeType] = {}
    needed = {name}
    for statement, code in waiting.items():
        if any(_provides(statement, code, *each) for each in passed):
            needed |= _names_written(statement, code)
    while more := [
        statement
        for statement, code in waiting.items()
        if _is_always_needed(statement) or _names_written(statement, code) & needed
    ]:
        for statement in more:
            chosen[statement] = waiting.pop(statement)
            needed |= _names_read(chosen[statement]) - _loop_variables(statement)

    definition = Definition()
    names = vars(_module_for(path))
    for statement in sorted(chosen, key=lambda each: each.lineno):
        try:
            exec(chosen[statement], names)
        except (Exception, SystemExit) as error:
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


def _loop_variables(statement: ast.stmt) -> set[str]:
    """A loop does not need an earlier value of its own variable."""
    loops = [each for each in _outside_functions(statement) if isinstance(each, ast.For)]
    return {
        each.id for loop in loops for each in ast.walk(loop.target) if isinstance(each, ast.Name)
    }


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(node, ast.FunctionDef):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def _may_define(statement: ast.stmt, kernel: ast.FunctionDef | None) -> bool:
    """Below the kernel, a loop or a `with` is the program's own work, which must not run."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return True
    does_work = any(
        isinstance(each, ast.For | ast.While | ast.With) for each in _outside_functions(statement)
    )
    is_below = kernel is not None and statement.lineno > kernel.lineno
    return not (does_work and is_below) and not _leaves_scope(statement)


def _leaves_scope(statement: ast.stmt) -> bool:
    """Whether a statement of an enclosing function cannot run outside it."""
    try:
        compile(ast.Module([statement], []), "", "exec")
    except SyntaxError:
        return True
    return False
