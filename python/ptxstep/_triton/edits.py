"""Reads from a file's text which constants it gives a kernel, to see what an edit has changed.

Nothing here runs the text, since that of the recorded file may come from anyone.
"""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .definitions import find_function

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: base**power if abs(power) < 64 else None,
}
_MAX_DEPTH = 8

Scope = dict[str, list[ast.expr]]


@dataclass(frozen=True)
class Computed:
    """A value that only the running program knows."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _defaults_of(function: ast.FunctionDef) -> dict[str, ast.expr]:
    declared = function.args
    positional = zip(declared.args[::-1], declared.defaults[::-1], strict=False)
    keywords = zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
    return {each.arg: default for each, default in [*positional, *keywords] if default}


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield from _own_nodes(child)


def _assignments_in(scope: ast.Module | ast.FunctionDef) -> Scope:
    """A name that is bound in any other way, as a loop's variable is, gets no expression."""
    values: dict[ast.AST, ast.expr] = {}
    names: Scope = defaultdict(list)
    if isinstance(scope, ast.FunctionDef):
        defaults = _defaults_of(scope)
        for each in [*scope.args.args, *scope.args.kwonlyargs]:
            names[each.arg] = [defaults[each.arg]] if each.arg in defaults else []
    for node in _own_nodes(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                values[target] = node.value
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    values.update(zip(target.elts, node.value.elts, strict=False))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names[node.id].append(values.get(node, ast.Constant(...)))
    return dict(names)


def _evaluate(node: ast.expr, scope: Scope, depth: int = 0) -> Any:
    def inner(part: ast.expr) -> Any:
        return _evaluate(part, scope, depth + 1)

    if depth < _MAX_DEPTH:
        if isinstance(node, ast.Name) and len(scope.get(node.id, [])) == 1:
            return inner(scope[node.id][0])
        if (
            isinstance(node, ast.Call)
            and ast.unparse(node.func).endswith("constexpr")
            and node.args
        ):
            return inner(node.args[0])
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            left, right = inner(node.left), inner(node.right)
            if type(left) is int and type(right) is int and max(abs(left), abs(right)) < 2**64:
                with suppress(ArithmeticError):
                    return _ARITHMETIC[type(node.op)](left, right)
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("tl", "triton.language"):
        return {"dtype": node.attr.replace("bfloat", "bf").replace("float", "fp")}
    with suppress(ValueError, TypeError):
        if (value := ast.literal_eval(node)) is not ...:
            return value
    return Computed(ast.unparse(node))


def _launches_in(tree: ast.Module, kernel: str) -> Iterator[tuple[ast.Call, Scope]]:
    def search(
        scope: ast.Module | ast.FunctionDef, outer: Scope
    ) -> Iterator[tuple[ast.Call, Scope]]:
        names = outer | _assignments_in(scope)
        for node in _own_nodes(scope):
            if isinstance(node, ast.FunctionDef):
                yield from search(node, names)
            elif (
                isinstance(node, ast.Call)
                and isinstance(node.func, ast.Subscript)
                and ast.unparse(node.func.value).rpartition(".")[2] == kernel
            ):
                yield node, names

    return search(tree, {})


def written_arguments(tree: ast.Module, kernel: str) -> dict[str, list[Any]]:
    """Returns the values that the file's launches, or the kernel's defaults, give each name."""
    function = find_function(tree, kernel)
    if function is None:
        return {}
    module = _assignments_in(tree)
    defaults = {name: _evaluate(each, module) for name, each in _defaults_of(function).items()}
    settings = []
    for call, scope in _launches_in(tree, kernel):
        given = {each.arg: each.value for each in call.keywords if each.arg}
        for parameter, value in zip(function.args.args, call.args, strict=False):
            if isinstance(value, ast.Starred):
                break
            given[parameter.arg] = value
        settings.append(defaults | {name: _evaluate(each, scope) for name, each in given.items()})
    written: dict[str, list[Any]] = defaultdict(list)
    for setting in settings or [defaults]:
        for name, value in setting.items():
            if value not in written[name]:
                written[name].append(value)
    return dict(written)


def written_grids(tree: ast.Module, kernel: str) -> set[str]:
    """Returns the text of each grid that the file launches the kernel with."""
    return {
        repr(_evaluate(call.func.slice, scope))
        for call, scope in _launches_in(tree, kernel)
        if isinstance(call.func, ast.Subscript)
    }


def tile_lengths(tree: ast.Module, kernel: str, constants: dict[str, Any]) -> set[int]:
    """Returns the lengths of the kernel's `tl.arange`s, as far as its text shows them."""
    function = find_function(tree, kernel)
    if function is None:
        return set()
    scope = _assignments_in(tree) | _assignments_in(function)
    for each in function.args.args:
        value = constants.get(each.arg)
        scope[each.arg] = [ast.Constant(value)] if type(value) is int else []
    lengths = set()
    for node in ast.walk(function):
        if (
            isinstance(node, ast.Call)
            and ast.unparse(node.func).endswith("arange")
            and len(node.args) == 2
        ):
            lengths.add(_evaluate(ast.BinOp(node.args[1], ast.Sub(), node.args[0]), scope))
    return {length for length in lengths if type(length) is int}
