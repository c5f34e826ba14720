"""A driver with which Triton compiles for a GPU that is not there."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget


class _DeviceNumber(int):
    """Device 0, but a key of its own in Triton's caches, which a real GPU 0 may be using too."""

    architecture: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _DeviceNumber) and other.architecture == self.architecture

    def __hash__(self) -> int:
        return hash(self.architecture)


class Event:
    """Times the CPU, so that a program's benchmarks still run."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def synchronize(self, stream: object = None) -> None:
        pass

    wait = synchronize

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end._seconds - self._seconds)


class _Utilities:
    def __init__(self, model: dict[str, Any]) -> None:
        self._model = model

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": self._model["shared_bytes"],
            "multiprocessor_count": self._model["multiprocessors"],
            "max_num_regs": 65536,
            "warpSize": 32,
        }

    def load_binary(
        self, name: str, cubin: bytes, *rest: object
    ) -> tuple[None, int, int, int, int]:
        """Returns a module, a function, and the counts of registers, spills and threads.

        With no module, Triton has nothing to unload later, when a real driver may be active.
        """
        # The cubin's attribute EIATTR_REGCOUNT holds a symbol's number and its count.
        found = re.search(rb"\x04\x2f\x08\x00.{4}(.)\x00{3}", cubin, re.DOTALL)
        registers = found[1][0] if found else 32
        return None, 0, registers, 0, 1024

    def unload_module(self, module: object) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass


class Driver:
    """`model` has the GPU's "architecture", and to launch, its sizes too."""

    def __init__(self, model: dict[str, Any], launcher: Callable[..., Any] | None = None) -> None:
        self.utils = _Utilities(model)
        self.launcher_cls = launcher
        self._device = _DeviceNumber(0)
        self._device.architecture = model["architecture"]

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._device.architecture, 32)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self._device.architecture, 10)

    def get_current_device(self) -> int:
        return self._device

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return SimpleNamespace(Event=Event, synchronize=lambda: None, current_device=lambda: 0)

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass


@contextmanager
def active_driver(driver: Driver) -> Iterator[None]:
    # Asking for the active driver would start the real one, which fails with no GPU.
    chooser = triton.runtime.driver
    before = dict(vars(chooser))
    chooser.set_active(driver)
    try:
        yield
    finally:
        vars(chooser).update(before)
