"""`ptxstep.cpu()`, inside which Triton's kernels run on the CPU."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection
from contextlib import ContextDecorator, ExitStack
from typing import Any, Literal

from ptxstep import _core
from ptxstep._options import CheckOptions, PathLike, as_path, as_words, naming_keywords
from ptxstep._report import Finding, Report

_IGNORABLE_KINDS = ("arithmetic", "barrier", "nan", "out-of-bounds", "race", "uninitialized")

Configs = Literal["all"] | int


class Cpu(ContextDecorator):
    """The settings of one `ptxstep.cpu()`, and what has run inside it."""

    def __init__(
        self,
        device: CheckOptions,
        configs: Configs,
        ignore: Collection[str],
        snapshot: str | None,
    ) -> None:
        self._device_words = as_words({**device, "device": "cpu"})
        with naming_keywords(CheckOptions):
            self._model: dict[str, Any] = json.loads(_core.describe_gpu_model(self._device_words))
        self._is_checking = bool(device["check"] or device["strict"])
        self._configs = configs
        self._ignore = ignore
        self._snapshot = snapshot
        self._tuned: dict[Any, dict[Any, Any]] = {}
        self._trial: object = None
        """The autotuner's configuration that is being tried, whose results are thrown away."""
        self._is_tuned_unguarded = False
        """The next launch follows a tuning in which nothing would put its tensors back."""
        self._exits: list[ExitStack] = []
        self.launches = 0
        """How many have run, counting the autotuner's trials."""
        self.notes: list[str] = []
        """What the launches' reports said of their limits."""
        self.report: Report | None = None
        """The report of the latest launch."""
        self._first_raised: Finding | None = None
        self._latest: _core.FinishedLaunch | None = None

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes the latest launch as a snapshot."""
        if self._latest is None:
            raise _core.Error("no kernel has run inside this ptxstep.cpu()")
        self._latest.save(as_path("path", path), force)

    def __enter__(self) -> Cpu:
        # Triton and PyTorch are slow to import, and the rest of the module needs neither.
        from ptxstep._triton_hooks import triton_on_cpu

        with ExitStack() as exits:
            exits.enter_context(triton_on_cpu(self))
            if "torch" in sys.modules:
                from ptxstep._torch_cuda import cuda_on_cpu

                exits.enter_context(cuda_on_cpu())
            self._exits.append(exits.pop_all())
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.pop().close()


def cpu(
    *,
    check: bool = True,
    strict: bool = False,
    model: str = "sm_90",
    configs: Configs | None = None,
    ignore: Collection[str] = (),
    snapshot: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    timeout: float | None = None,
) -> Cpu:
    """Inside this, Triton compiles kernels as for a GPU, and they run on arrays and CPU tensors.

    A launch with a finding raises `ptxstep.Finding`, and is saved at `snapshot` if that is given.
    `configs` is "all" to try each configuration of an autotuned kernel, which is the default when
    checking, or the number of the only one to run. The kinds of finding in `ignore` are let pass.
    """
    if configs is None:
        configs = "all" if check or strict else 0
    if configs != "all" and not (isinstance(configs, int) and configs >= 0):
        raise ValueError(f"configs: expected 'all' or a configuration's number, not {configs!r}")
    kinds = [ignore] if isinstance(ignore, str) else list(ignore)
    if unknown := [kind for kind in kinds if kind not in _IGNORABLE_KINDS]:
        raise ValueError(f"ignore: {unknown[0]!r} is not one of {', '.join(_IGNORABLE_KINDS)}")
    device: CheckOptions = {"check": check, "strict": strict, "model": model, "seed": seed}
    if threads is not None:
        device["threads"] = threads
    if timeout is not None:
        device["timeout"] = timeout
    return Cpu(device, configs, kinds, None if snapshot is None else as_path("snapshot", snapshot))
