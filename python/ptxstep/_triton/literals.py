"""The text in which a snapshot keeps a Triton kernel's arguments. capture writes it too."""

import ast
import math
from collections.abc import Sequence
from typing import Any

EDITED_MODULE = "ptxstep_edited_file"


def is_device_function(value: Any) -> bool:
    return type(value).__name__ == "JITFunction" or hasattr(value, "__triton_builtin__")


def plain(value: Any, home: str = EDITED_MODULE) -> Any:
    """Returns the value in built-in types. A tensor, or whatever else has no literal, gives {}.

    `home` is the kernel's module, whose own functions go by their names alone.
    """
    kind = type(value).__name__
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, tuple | list):
        return tuple(plain(each, home) for each in value)
    if kind == "constexpr":
        return plain(value.value, home)
    if kind == "dtype" and hasattr(value, "to_ir"):
        return {"dtype": value.name}
    if is_device_function(value):
        module = {} if value.__module__ == home else {"module": value.__module__}
        return {"function": value.__name__} | module
    if kind == "TensorDescriptor":
        fields = ("shape", "strides", "block_shape", "padding")
        return {field: plain(getattr(value, field, "zero")) for field in fields}
    return {}


def functions_in(literal: Any) -> list[tuple[str, str]]:
    """Returns the module and the name of each function that a literal holds."""
    if isinstance(literal, tuple):
        return [function for each in literal for function in functions_in(each)]
    if not isinstance(literal, dict) or "function" not in literal:
        return []
    return [(str(literal.get("module", EDITED_MODULE)), str(literal["function"]))]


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
    home = source.fn.__module__
    arguments = [
        {"name": str(name), "type": repr(plain(kind)), "value": repr(plain(value, home))}
        for (name, kind), value in zip(source.signature.items(), values, strict=True)
    ]
    return arguments + [
        {"name": name, "value": repr(plain(value))}
        for name, value in options.items()
        if name not in source.signature
    ]
