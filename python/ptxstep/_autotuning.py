"""Triton's autotuner on the CPU, where a time says nothing of which configuration is best."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from triton.runtime.autotuner import Autotuner

from ptxstep._entered import innermost
from ptxstep._patching import patched

__tracebackhide__ = True


def _has_hooks(tuner: Any) -> bool:
    return bool(tuner.reset_to_zero or tuner.restore_value or tuner.user_defined_pre_hook)


class _Ranking:
    """Takes the place of timing, in one tuning. The chosen configuration is the first that fits."""

    def __init__(self, tuner: Any) -> None:
        self._tuner = tuner
        self._settings = innermost()
        self._has_chosen = False

    def prune(self, kwargs: dict[str, Any]) -> list[Any]:
        configs = list(type(self._tuner).prune_configs(self._tuner, kwargs))
        first = 0 if self._settings._configs == "all" else self._settings._configs % len(configs)
        return configs[first:] + configs[:first]

    def bench(self, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        if self._has_chosen and self._settings._configs != "all":
            return [math.inf] * 3
        with patched(self._settings, "_trial", config):
            # Triton gives an infinite time to one that does not compile or fit.
            times: list[float] = type(self._tuner)._bench(
                self._tuner, *args, config=config, **kwargs
            )
        self._settings._is_tuned_unguarded = not (config.pre_hook or _has_hooks(self._tuner))
        self._has_chosen = self._has_chosen or math.isfinite(times[0])
        return times


def _call_once(call: Callable[[], None], **options: Any) -> list[float]:
    call()
    return [0.0] * 3


@contextmanager
def tuning_on_cpu() -> Iterator[None]:
    tune = Autotuner.run

    def run(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        ranking = _Ranking(tuner)
        # What is chosen here must reach neither of the caches that a GPU's tuning uses.
        replacements = {
            "cache": innermost()._tuned.setdefault(tuner, {}),
            "cache_results": False,
            "prune_configs": ranking.prune,
            "_bench": ranking.bench,
            "do_bench": _call_once,
        }
        with ExitStack() as exits:
            exits.enter_context(patched(innermost(), "_is_tuned_unguarded", False))
            for name, value in replacements.items():
                exits.enter_context(patched(tuner, name, value))
            return tune(tuner, *args, **kwargs)

    with patched(Autotuner, "run", run):
        yield
