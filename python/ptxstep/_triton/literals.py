"""The text in which a snapshot keeps a Triton kernel's arguments. capture writes it too."""

import ast
import math
from collections.abc import Sequence
from typing import Any


def plain(value: Any) -> Any:
    """Returns the value in built-in types. A tensor, or whatever else has no literal, gives {}."""
    kind = type(value).__name__
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    if kind == "constexpr":
        return plain(value.value)
    if kind == "dtype" and hasattr(value, "to_ir"):
        return {"dtype": value.name}
    if kind == "JITFunction":
        return {"function": value.__name__}
    if kind == "TensorDescriptor":
        fields = ("shape", "strides", "block_shape", "padding")
        return {field: plain(getattr(value, field, "zero")) for field in fields}
    return {}


def functions_in(literal: Any) -> list[str]:
    """Returns the names of the jitted functions that a literal holds."""
    if isinstance(literal, tuple):
        return [name for each in literal for name in functions_in(each)]
    name = literal.get("function") if isinstance(literal, dict) else None
    return [name] if isinstance(name, str) else []


class _NonFinite(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        numbers = {"inf": math.inf, "nan": math.nan}
        return ast.Constant(numbers[node.id]) if node.id in numbers else node


def parse(text: str) -> Any:
    """Reads a literal without running anything, since a snapshot may come from anyone."""
    try:
        return ast.literal_eval(_NonFinite().visit(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return {}


def jit_arguments_of(
    source: Any, values: Sequence[Any], options: dict[str, Any]
) -> list[dict[str, str]]:
    arguments = [
        {"name": str(name), "type": repr(plain(kind)), "value": repr(plain(value))}
        for (name, kind), value in zip(source.signature.items(), values, strict=True)
    ]
    return arguments + [
        {"name": name, "value": repr(plain(value))}
        for name, value in options.items()
        if name not in source.signature
    ]
