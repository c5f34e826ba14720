"""`pytest --ptxstep` runs every test inside `ptxstep.cpu()`.

pytest imports this in every run, so it is apart from the package, and does nothing unless asked.
"""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
import re
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

_SETTINGS = pytest.StashKey[dict[str, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ptxstep", "Triton kernels on the CPU").addoption
    add("--ptxstep", action="store_true", help="run Triton's kernels on the CPU, and check them")
    add("--ptxstep-no-check", action="store_true", help="run them without the checkers, faster")
    add("--ptxstep-strict", action="store_true", help="report tolerated idioms as findings too")
    add("--ptxstep-model", metavar="sm_N", default="sm_90", help="the GPU to imitate")
    add(
        "--ptxstep-configs",
        metavar="all|N",
        type=lambda text: int(text) if text.isdigit() else text,
        help="try every configuration of an autotuned kernel, or run only number N",
    )
    add("--ptxstep-ignore", metavar="KIND", action="append", help="a kind of finding to let pass")
    add("--ptxstep-seed", metavar="N", type=int, default=0, help="the order of threads and blocks")
    add("--ptxstep-timeout", metavar="SECONDS", type=float, help="when a launch counts as hung")
    add(
        "--ptxstep-snapshots",
        metavar="DIR",
        default="ptxstep-snapshots",
        help="where failing launches are saved (default: ptxstep-snapshots)",
    )


def _start(config: pytest.Config, options: Any) -> None:
    """Suites ask for the device while they are imported, so the whole session is on the CPU."""
    if not options.ptxstep or _SETTINGS in config.stash:
        return
    import ptxstep

    settings = config.stash[_SETTINGS] = {
        "check": not options.ptxstep_no_check,
        "strict": options.ptxstep_strict,
        "model": options.ptxstep_model,
        "configs": options.ptxstep_configs,
        "ignore": options.ptxstep_ignore or (),
        "seed": options.ptxstep_seed,
        "timeout": options.ptxstep_timeout,
    }
    # The interpreter skips the compiler, and a suite may have been set up for it.
    os.environ.pop("TRITON_INTERPRET", None)
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    exits = ExitStack()
    config.add_cleanup(exits.close)
    try:
        exits.enter_context(ptxstep.cpu(**settings))
    except (ptxstep.Error, ImportError, ValueError) as error:
        raise pytest.UsageError(f"--ptxstep: {error}") from None
    with suppress(ImportError):
        importlib.import_module("triton.knobs").runtime.interpret = False


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "ptxstep(**settings): under --ptxstep, the arguments of this test's ptxstep.cpu()",
    )
    _start(config, config.option)
    if _SETTINGS in config.stash:
        config.pluginmanager.register(_TestsOnCpu(config))


def _finding_behind(error: BaseException | None) -> Any:
    import ptxstep

    seen = set()
    while error is not None and not isinstance(error, ptxstep.Finding) and id(error) not in seen:
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return error if isinstance(error, ptxstep.Finding) else None


def _expects_finding(item: pytest.Item) -> bool:
    """A test may catch a finding on purpose, but then it names the class."""
    code = getattr(getattr(item, "function", None), "__code__", None)
    return code is not None and "Finding" in code.co_names


class _TestsOnCpu:
    def __init__(self, config: pytest.Config) -> None:
        self._settings = config.stash[_SETTINGS]
        self._folder = config.invocation_params.dir / config.option.ptxstep_snapshots
        self._cpu: Any = None
        self._exits = ExitStack()
        self._launches = {True: 0, False: 0}
        self._notes: dict[str, None] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        import ptxstep

        settings = dict(self._settings)
        for marker in reversed(list(item.iter_markers("ptxstep"))):
            settings |= marker.kwargs
        self._cpu = self._exits.enter_context(ptxstep.cpu(**settings))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        raised = None
        if self._cpu is not None:
            raised, self._cpu._first_raised = self._cpu._first_raised, None
        finding = _finding_behind(call.excinfo.value if call.excinfo else None)
        finding = finding or (None if _expects_finding(item) else raised)
        if finding:
            self._save(finding, item)
        outcome = yield
        if finding and not (report := outcome.get_result()).failed:
            if hasattr(report, "wasxfail"):
                self._cpu.notes.append(f"{item.nodeid} is expected to fail, and has {finding!r}")
            else:
                report.outcome = "failed"
                report.longrepr = f"The test caught this finding, and went on.\n{finding}"
        if call.when == "teardown" and self._cpu is not None:
            self._exits.close()
            # A report's attributes reach the main process when tests run in others.
            cpu, self._cpu = self._cpu, None
            outcome.get_result().ptxstep = (cpu._is_checking, cpu.launches, cpu.notes)

    def _save(self, finding: Any, item: pytest.Item) -> None:
        import ptxstep

        name = re.sub(r"[^\w.-]+", "-", item.nodeid.replace(".py::", "::")).strip("-.")
        # Parameters that differ only in punctuation must not share a snapshot.
        if len(name) > 100 or "[" in item.nodeid:
            name = f"{name[:100]}-{hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]}"
        path = self._folder / f"{name}.snap"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            is_nearby = path.is_relative_to(Path.cwd())
            finding.save(path.relative_to(Path.cwd()) if is_nearby else path, force=True)
        except (ptxstep.Error, OSError) as error:
            finding._remarks.append(f"it could not be saved: {error}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_checking, launches, notes = getattr(report, "ptxstep", (True, 0, []))
        self._launches[is_checking] += launches
        self._notes |= dict.fromkeys(notes)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        checked, unchecked = self._launches[True], self._launches[False]
        if checked + unchecked == 0:
            terminalreporter.line("ptxstep: no Triton kernel ran, so nothing was checked")
            return
        terminalreporter.line(
            f"ptxstep: {checked} {'launch' if checked == 1 else 'launches'} checked on the CPU"
            + (f", and {unchecked} run unchecked" if unchecked else "")
        )
        for note in self._notes:
            terminalreporter.line(f"ptxstep: note: {note}")
