"""Compiles recorded launches from an edited file, for replay/launch/triton_recompiler.cpp."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import triton
from triton.compiler import make_backend

from .definitions import Definition, find_function, load_definition, without_namesakes
from .driver import Driver, active_driver
from .edits import Computed, written_arguments, written_grids
from .literals import functions_in, jit_arguments_of, parse, plain
from .parameters import launch_shape, listings_of, parameters_of, with_current_paths
from .recorded import RecordedLaunch, Refusal
from .settings import apply_autotuner, apply_edits, find_changed_block_size, wrappers_of


def _read_define(text: str) -> tuple[str, Any]:
    name, has_value, written = text.partition("=")
    if not has_value:
        return name, True
    if written.startswith("tl."):
        return name, plain(getattr(triton.language, written[3:], None))
    value = parse(written)
    return name, written if value == {} else plain(value)


def _tree_defining(kernel: str, texts: list[str]) -> ast.Module | None:
    for text in texts:
        with suppress(SyntaxError, ValueError, RecursionError):
            if find_function(tree := ast.parse(text), kernel):
                return tree
    return None


def _infer_arguments(launch: RecordedLaunch, tree: ast.Module, is_recorded_text: bool) -> None:
    function = find_function(tree, launch.kernel)
    parameters = [
        (each.arg, bool(each.annotation) and "constexpr" in ast.unparse(each.annotation or each))
        for each in (function.args.args if function else [])
    ]
    written = written_arguments(tree, launch.kernel) if is_recorded_text else {}
    launch.infer_values(
        parameters,
        {
            name: values[0]
            for name, values in written.items()
            if len(values) == 1 and not isinstance(values[0], Computed)
        },
    )


class _Recompiler:
    def __init__(self, request: dict[str, Any], folder: Path) -> None:
        self._request = request
        self._folder = folder
        self._path = Path(request["file"])
        self._whole_tree = ast.parse(self._path.read_bytes(), str(self._path))
        self._tree = self._whole_tree
        """Without other kernels of the name that is being compiled."""
        self._defines = dict(map(_read_define, request["defines"]))
        self._unused_defines = set(self._defines)
        self._definitions: dict[tuple[str, int, frozenset[tuple[str, str]]], Definition] = {}
        self._codes: dict[str, int] = {}
        self._answer: dict[str, Any] = {
            "compiler": f"Triton {triton.__version__}",
            "codes": [],
            "launches": [],
            "notes": [],
        }

    def answer(self) -> dict[str, Any]:
        for described in self._request["launches"]:
            architecture = self._request["architecture"] or described["architecture"]
            with active_driver(Driver({"architecture": architecture})):
                self._recompile(described)
        if self._answer["launches"] and self._unused_defines:
            name = min(self._unused_defines)
            raise Refusal(f"-D {name}: no replayed kernel has such a parameter or option")
        self._answer["notes"] = list(dict.fromkeys(self._answer["notes"]))
        return self._answer

    def _note(self, text: str) -> None:
        self._answer["notes"].append(f"{self._path.name}: {text}")

    def _defines_for(self, launch: RecordedLaunch) -> dict[str, Any]:
        """A word that is given in place of a function is the name of another."""
        return {
            name: {"function": value}
            if isinstance(value, str) and functions_in(launch.values.get(name))
            else value
            for name, value in self._defines.items()
        }

    def _wrappers_of(self, launch: RecordedLaunch) -> list[Any]:
        name = launch.kernel
        function = find_function(self._tree, name)
        passed = frozenset(
            functions_in(tuple((launch.values | self._defines_for(launch)).values()))
        )
        key = (name, function.lineno if function else 0, passed)
        if key not in self._definitions:
            self._definitions[key] = load_definition(self._path, self._tree, name, passed)
        definition = self._definitions[key]
        # Running the recorded code in its place would look like a test of the file.
        if definition.kernel is None and definition.failures:
            raise Refusal(f"{name} could not be defined: {'; '.join(definition.failures)}")
        for failure in definition.failures:
            self._note(f"{failure}, and was passed over")
        return list(wrappers_of(definition.kernel))

    def _recompile(self, described: dict[str, Any]) -> None:
        launch = RecordedLaunch(described)
        caller = described["operator"].get("host", {}).get("function", "")
        self._tree = without_namesakes(self._whole_tree, launch.kernel, caller)
        wrappers = self._wrappers_of(launch)
        if not wrappers:
            return
        function = wrappers[-1]
        old = _tree_defining(launch.kernel, self._request["listings"][described["listings"]])
        with suppress(Refusal):
            old = old and without_namesakes(old, launch.kernel, caller)
        if not launch.values:
            _infer_arguments(launch, old or self._tree, old is not None)
        if len(launch.names) == len(function.arg_names):
            for was, now in zip(launch.names, function.arg_names, strict=True):
                if (
                    was not in function.arg_names
                    and now not in launch.names
                    and was in launch.values
                ):
                    launch.rename(was, now)
        arguments, options = self._choose_arguments(launch, wrappers, old)

        values = {name: plain(each) for name, each in arguments.items()}
        change = find_changed_block_size(function, launch.values, values, old, self._tree)
        if change and not self._request["has_new_grid"]:
            raise Refusal(
                f"in {launch.kernel}, {change}. The program chose the grid "
                f"({','.join(map(str, described['grid']))}) for the old size, so give the grid "
                "that it would choose now, with --grid X[,Y,Z]"
            )
        if old and not self._request["has_new_grid"]:
            for grid in written_grids(self._tree, launch.kernel) - written_grids(
                old, launch.kernel
            ):
                self._note(f"the recorded grid is used, and not the file's {grid}; --grid sets it")
        compiled = function.run(*arguments.values(), grid=(1,), warmup=True, **options)
        self._add(described["number"], compiled, list(arguments.values()), options)
        self._note(_describe(launch, function, values, options, compiled))

    def _choose_arguments(
        self, launch: RecordedLaunch, wrappers: list[Any], old: ast.Module | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        function = wrappers[-1]
        target = triton.runtime.driver.active.get_current_target()
        option_names = vars(make_backend(target).parse_options({})).keys()
        given = self._defines.keys() & {*function.arg_names, *option_names}
        self._unused_defines -= given

        defines = self._defines_for(launch)
        values = launch.values | {name: defines[name] for name in given}
        for note in apply_edits(values, function, old, self._tree, given):
            self._note(note)
        for tuner in [each for each in wrappers if hasattr(each, "configs")]:
            apply_autotuner(values, tuner, given)
        rules = {
            name: rule for each in wrappers for name, rule in getattr(each, "values", {}).items()
        }
        chosen = {
            name: launch.argument(name, value, function.__globals__)
            for name, value in values.items()
            if name in function.arg_names or (name in option_names and value not in ({}, ""))
        }
        for name in [each for each in rules if each not in given]:
            try:
                chosen[name] = rules[name](dict(chosen))
            except Exception as error:
                self._note(f"{name} keeps its recorded value, as its heuristic raised {error!r}")

        for parameter in function.params:
            if parameter.name not in chosen:
                default = parameter.default if parameter.has_default else {}
                chosen[parameter.name] = launch.argument(parameter.name, default, {})
        arguments = {name: chosen[name] for name in function.arg_names}
        return arguments, {name: chosen[name] for name in chosen if name not in arguments}

    def _add(
        self, number: int, compiled: Any, arguments: list[Any], options: dict[str, Any]
    ) -> None:
        if compiled.hash not in self._codes:
            index = self._codes[compiled.hash] = len(self._codes)
            ptx = with_current_paths(compiled.asm["ptx"], compiled.src.fn.fn.__code__.co_filename)
            (self._folder / f"{index}.ptx").write_text(ptx)
            (self._folder / f"{index}.cubin").write_bytes(compiled.asm["cubin"])
            self._answer["codes"].append({"listings": listings_of(ptx)})
        parameters = [
            each.bytes
            if each.tensor is None
            else each.tensor.address.to_bytes(8, "little") + each.bytes[8:]
            for each in parameters_of(compiled.src, compiled.metadata, arguments)
        ]
        self._answer["launches"].append(
            {
                "number": number,
                "code": self._codes[compiled.hash],
                "kernel": compiled.metadata.name,
                "shape": launch_shape(compiled.metadata, (1, 1, 1)),
                "parameters": [list(each) for each in parameters],
                "scratch_bytes": compiled.metadata.global_scratch_size,
                "jit_arguments": jit_arguments_of(compiled.src, arguments, options),
            }
        )


def _describe(
    launch: RecordedLaunch,
    function: Any,
    values: dict[str, Any],
    options: dict[str, Any],
    compiled: Any,
) -> str:
    constants = {each.name for each in function.params if each.is_constexpr}
    settings = []
    for name, value in (values | options).items():
        recorded = launch.values.get(name, value)
        if recorded != value and value == value and not isinstance(value, tuple):
            settings.append(f"{name}={value!r} (it was {recorded!r})")
        elif name in constants or name in ("num_warps", "num_stages"):
            settings.append(f"{name}={value!r}")
    listed = re.sub(r"\{'(?:dtype|function)': '(\w+)'[^}]*\}", r"\1", ", ".join(settings))
    architecture = compiled.metadata.target.arch
    return (
        f"Triton {triton.__version__} compiled {launch.kernel} for sm_{architecture}"
        f"{f' with {listed}' if listed else ''}, to run on the recorded tensors"
    )


def _explain(error: BaseException) -> str:
    """Triton gives the place of an error, and has its cause in another exception."""
    cause = error.__cause__
    return f"{error}\n{_explain(cause)}" if cause and str(cause) not in str(error) else str(error)


def answer_request(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    try:
        answer = _Recompiler(request, folder).answer()
    except SyntaxError as error:
        answer = {"error": f"line {error.lineno}: {error.msg}"}
    except (Refusal, NotImplementedError, triton.TritonError) as error:
        answer = {"error": _explain(error)}
    (folder / "answer.json").write_text(json.dumps(answer))
