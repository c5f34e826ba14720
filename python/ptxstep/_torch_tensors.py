"""Keeps the tensors that a program puts on "cuda" on the CPU, and has them say "cuda" still."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ptxstep._array import mark_unwritten
from ptxstep._entered import entered
from ptxstep._memory import bytes_at

__tracebackhide__ = True

CUDA = torch.device("cuda", 0)

_PRETENDED_ANSWERS: dict[Any, object] = {
    torch.Tensor.device.__get__: CUDA,  # type: ignore[attr-defined, unused-ignore]
    torch.Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined, unused-ignore]
    torch.Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined, unused-ignore]
    torch.Tensor.get_device: 0,
}
_PRODUCTS_WITH_OUTPUT_TYPES = {torch.mm, torch.bmm, torch.addmm, torch.baddbmm}
_MAKERS_OF_UNWRITTEN = {
    torch.empty,
    torch.empty_like,
    torch.empty_strided,
    torch.Tensor.new_empty,
    torch.Tensor.new_empty_strided,
}


def is_called_by_pytorch(depth: int) -> bool:
    """PyTorch's own code is told the truth, so that it takes its paths for the CPU."""
    return str(sys._getframe(depth + 1).f_globals.get("__name__")).partition(".")[0] == "torch"


def names_cuda(device: object) -> bool:
    if isinstance(device, str | torch.device):
        return str(device).partition(":")[0] == "cuda"
    return type(device) is not bool and isinstance(device, int)


def tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _storage_of(tensor: Any) -> Any:
    """Views share a storage, so that is what bears the mark. A sparse tensor bears its own."""
    with suppress(RuntimeError), torch._C.DisableTorchFunction():
        return tensor.untyped_storage()
    return tensor


def is_storage_on_gpu(storage: Any) -> bool:
    return hasattr(storage, "_ptxstep_is_on_gpu")


def put_storage_on_gpu(storage: Any) -> None:
    storage._ptxstep_is_on_gpu = True


def is_on_gpu(tensor: Any) -> bool:
    return is_storage_on_gpu(_storage_of(tensor))


def put_on_gpu(tensor: Any) -> None:
    put_storage_on_gpu(_storage_of(tensor))


def _destination(func: Any, args: list[Any], kwargs: dict[str, Any]) -> bool | None:
    """Whether the call asks for the GPU, if it says. The call is left asking for the CPU."""
    if func is torch.Tensor.to and len(args) > 1 and not isinstance(args[1], torch.dtype | None):
        if isinstance(args[1], torch.Tensor):
            return is_on_gpu(args[1])
        wants_gpu = names_cuda(args[1])
        args[1] = "cpu" if wants_gpu else args[1]
        return wants_gpu
    if func is torch.Tensor.type_as and len(args) > 1:
        return is_on_gpu(args[1])
    device = kwargs.get("device")
    if device is None and func in torch.utils._device._device_constructors():
        device = torch.utils._device.CURRENT_DEVICE
    if device is None:
        return None
    kwargs["device"] = "cpu" if names_cuda(device) else device
    return names_cuda(device)


class TensorsOnCpu(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = list(args), dict(kwargs or {})
        if func in _PRETENDED_ANSWERS and is_on_gpu(args[0]) and not is_called_by_pytorch(1):
            return _PRETENDED_ANSWERS[func]
        if func is torch.nn.functional.scaled_dot_product_attention:
            # The program may have allowed only backends that the CPU lacks.
            func = sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])(func)
        if func is torch.Tensor.pin_memory:
            return args[0].clone()
        if func is torch.Tensor.cuda or func is torch.Tensor.cpu:
            device = CUDA if func is torch.Tensor.cuda else "cpu"
            func, args, kwargs = torch.Tensor.to, [args[0], device], {}
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False

        if func in _PRODUCTS_WITH_OUTPUT_TYPES and "out_dtype" in kwargs:
            wider = kwargs.pop("out_dtype")
            with self:
                return func(*(each.to(wider) for each in args), **kwargs)

        wants_gpu = _destination(func, args, kwargs)
        result = func(*args, **kwargs)
        if not any(True for _ in tensors_in(result)):
            return result
        inputs = [*tensors_in(args), *tensors_in([*kwargs.values()])]
        if wants_gpu is None:
            # What shares its memory with an input is already where that is.
            if any(map(is_on_gpu, inputs)):
                for tensor in tensors_in(result):
                    if all(_storage_of(tensor) is not _storage_of(each) for each in inputs):
                        put_on_gpu(tensor)
        elif isinstance(result, torch.Tensor):
            result = _moved(result, inputs, wants_gpu)
        if func in _MAKERS_OF_UNWRITTEN and entered and entered[-1]._is_checking:
            _mark_unwritten(result)
        return result


def _moved(result: Any, inputs: list[Any], wants_gpu: bool) -> Any:
    """Going between devices makes a copy, where PyTorch has seen no need for one."""
    storage = _storage_of(result)
    is_shared = any(storage is _storage_of(each) for each in inputs)
    is_numpys = isinstance(storage, torch.UntypedStorage) and not storage.resizable()
    if (is_shared or is_numpys) and is_on_gpu(result) != wants_gpu:
        result = result.clone()
    if wants_gpu:
        put_on_gpu(result)
    return result


def _mark_unwritten(tensor: Any) -> None:
    storage = _storage_of(tensor)
    # A bool has no spare values.
    if type(tensor) is torch.Tensor and storage.device.type == "cpu" and tensor.dtype != torch.bool:
        mark_unwritten(bytes_at(range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())))
