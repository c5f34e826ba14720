"""On a machine with no GPU, has `torch.cuda` describe the one that the CPU imitates."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch
import torch.utils._device
from torch._library.custom_ops import CustomOpDef
from torch.autograd.function import BackwardCFunction

from ptxstep._entered import innermost
from ptxstep._patching import patched
from ptxstep._torch_tensors import (
    CUDA,
    TensorsOnCpu,
    is_called_by_pytorch,
    is_storage_on_gpu,
    names_cuda,
    put_on_gpu,
    put_storage_on_gpu,
    tensors_in,
)
from ptxstep._triton.driver import Event

__tracebackhide__ = True

_MEMORY_BYTES = 16 * 2**30
_CACHE_BYTES = 50 * 2**20
_is_pretending = False


class _Stream(nullcontext[None]):
    """Everything runs at once and in order, so there is nothing to wait for."""

    cuda_stream = 0
    device = CUDA

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def synchronize(self, *args: object) -> None:
        pass

    wait_stream = wait_event = synchronize

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def _properties() -> SimpleNamespace:
    model = innermost()._model
    major, minor = divmod(model["architecture"], 10)
    return SimpleNamespace(
        name=f"NVIDIA {model['name']}",
        major=major,
        minor=minor,
        multi_processor_count=model["multiprocessors"],
        total_memory=_MEMORY_BYTES,
        L2_cache_size=_CACHE_BYTES,
        warp_size=32,
        regs_per_multiprocessor=65536,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=32 * model["resident_warps"],
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=model["shared_bytes"],
        shared_memory_per_multiprocessor=model["shared_bytes"] + 1024,
    )


_ANSWERS: dict[str, Callable[[], object]] = {
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "get_device_properties": _properties,
    "get_device_name": lambda: _properties().name,
    "get_device_capability": lambda: (_properties().major, _properties().minor),
    "is_bf16_supported": lambda: _properties().major >= 8,
    "is_current_stream_capturing": lambda: False,
    "mem_get_info": lambda: (_MEMORY_BYTES, _MEMORY_BYTES),
    **dict.fromkeys(("current_stream", "default_stream"), _Stream),
    **dict.fromkeys(("stream", "device_of"), nullcontext),
    **dict.fromkeys(
        ("init", "synchronize", "set_device", "set_stream", "reset_peak_memory_stats"), lambda: None
    ),
}

_ACCELERATOR_ANSWERS: dict[str, Callable[[], object]] = {
    "current_accelerator": lambda: torch.device("cuda"),
    "current_device_index": _ANSWERS["current_device"],
    "set_device_index": _ANSWERS["set_device"],
    **{
        name: _ANSWERS[name]
        for name in ("is_available", "device_count", "current_stream", "set_stream", "synchronize")
    },
}

_RANDOM_STATE: dict[str, Callable[..., object]] = {
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "get_rng_state_all": lambda: [torch.get_rng_state()],
    "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    "set_rng_state_all": lambda states: torch.set_rng_state(states[0]),
}


def _pretending(real: Callable[..., Any], answer: Callable[[], object]) -> Callable[..., Any]:
    @functools.wraps(real)
    def either(*args: Any, **kwargs: Any) -> Any:
        is_real = is_called_by_pytorch(1) or not _is_pretending
        return real(*args, **kwargs) if is_real else answer()

    return either


def _substitute_class(real: Any, make: Callable[..., object]) -> Any:
    """Returns a class that is `real` to `isinstance`, and calls `make` for its instances."""
    metaclass = type(
        "Substitute",
        (type(real),),
        {
            "__call__": lambda kind, *args, **kwargs: (
                make(*args, **kwargs)
                if kind is substitute
                else type(real).__call__(kind, *args, **kwargs)
            ),
            "__instancecheck__": lambda kind, value: isinstance(value, real),
        },
    )
    substitute: Any = metaclass(real.__name__, (real,), {"__module__": real.__module__})
    return substitute


def _in_mode(function: Callable[..., Any], marks_arguments: bool = False) -> Callable[..., Any]:
    """PyTorch leaves the mode while it runs an operator, and those may run the user's code."""

    @functools.wraps(function)
    def reentering(*args: Any, **kwargs: Any) -> Any:
        for gradient in tensors_in(args) if marks_arguments else ():
            put_on_gpu(gradient)
        with TensorsOnCpu() if _is_pretending else nullcontext():
            return function(*args, **kwargs)

    return reentering


def _custom_operators() -> Any:
    """Lets an operator of torch.library.custom_op use its CUDA kernel on CPU tensors."""
    call = CustomOpDef.__call__

    def calling(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        kernels = operator._backend_fns
        if "cuda" in kernels and "cpu" not in kernels:
            operator.register_kernel("cpu", kernels["cuda"])
        is_cuda = "cuda" in kernels and any(each.is_cuda for each in tensors_in(args))
        kernel = kernels["cuda"] if is_cuda else kernels.get("cpu", kernels.get(None))
        inner = {device: _in_mode(kernel) for device in kernels} if kernel else kernels
        with patched(operator, "_backend_fns", inner):
            return call(operator, *args, **kwargs)

    return patched(CustomOpDef, "__call__", calling)


@contextmanager
def _autocasting() -> Iterator[None]:
    """Autocast for "cuda" is the CPU's, and whoever asks about the one is told of the other."""
    start, cast = torch.autocast.__init__, torch.amp.autocast_mode._cast

    def on_cpu(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.float16
        start(self, device_type, dtype, *args, **kwargs)

    def asking_of_cpu(ask: Callable[[str], Any]) -> Callable[..., Any]:
        return lambda device_type="cuda": ask("cpu" if device_type == "cuda" else device_type)

    with (
        patched(torch.autocast, "__init__", on_cpu),
        patched(torch, "is_autocast_enabled", asking_of_cpu(torch.is_autocast_enabled)),
        patched(torch, "get_autocast_dtype", asking_of_cpu(torch.get_autocast_dtype)),
        patched(
            torch.amp.autocast_mode, "_cast", lambda value, _, dtype: cast(value, "cpu", dtype)
        ),
    ):
        yield


@contextmanager
def _saving_and_loading() -> Iterator[None]:
    """A file names each storage's device, and `map_location` may name another."""
    name_of = torch.serialization.location_tag
    restore = torch.serialization.default_restore_location

    def naming(storage: Any) -> Any:
        return str(CUDA) if is_storage_on_gpu(storage) else name_of(storage)

    def restoring(storage: Any, location: str) -> Any:
        if not names_cuda(location):
            return restore(storage, location)
        put_storage_on_gpu(storage)
        return storage

    with (
        patched(torch.serialization, "location_tag", naming),
        patched(torch.serialization, "default_restore_location", restoring),
    ):
        yield


def _new_threads() -> Any:
    """A mode belongs to one thread."""
    start = threading.Thread.start

    def starting(thread: Any) -> None:
        thread.run = _in_mode(thread.run)
        start(thread)

    return patched(threading.Thread, "start", starting)


@contextmanager
def cuda_on_cpu() -> Iterator[None]:
    if _is_pretending or torch.cuda.is_available():
        yield
        return
    generator = torch.Generator
    classes: list[tuple[Any, str, Callable[..., object]]] = [
        (
            torch,
            "Generator",
            lambda device="cpu": generator("cpu" if names_cuda(device) else device),
        ),
        (torch.cuda, "device", lambda *args, **kwargs: nullcontext()),
        (torch.cuda, "Stream", _Stream),
        (torch.cuda, "Event", Event),
    ]
    with ExitStack() as exits:
        exits.enter_context(patched(sys.modules[__name__], "_is_pretending", True))
        for module, answers in ((torch.cuda, _ANSWERS), (torch.accelerator, _ACCELERATOR_ANSWERS)):
            for name, answer in answers.items():
                exits.enter_context(
                    patched(module, name, _pretending(getattr(module, name), answer))
                )
        for owner, name, make in classes:
            exits.enter_context(patched(owner, name, _substitute_class(getattr(owner, name), make)))
        backward = _in_mode(BackwardCFunction.apply, marks_arguments=True)
        exits.enter_context(patched(BackwardCFunction, "apply", backward))
        exits.enter_context(patched(torch.Tensor, "record_stream", lambda tensor, stream: None))
        exits.enter_context(_custom_operators())
        exits.enter_context(_autocasting())
        exits.enter_context(_saving_and_loading())
        exits.enter_context(_new_threads())
        # The tensors take their random numbers from the CPU's generator.
        for name, value in _RANDOM_STATE.items():
            exits.enter_context(patched(torch.cuda, name, value))
        exits.enter_context(TensorsOnCpu())
        yield
