"""Prints the layout of a PyTorch release, for the table in capture/frameworks/pytorch/layout.cpp.

    python3 scripts/pytorch_layout.py SITE_PACKAGES/torch

It compiles against the release's headers, and neither links nor imports PyTorch.
"""

import argparse
import subprocess
import sysconfig
import tempfile
from pathlib import Path

# Each member of PyTorchLayout, with the expression that gives its value.
MEMBERS = {
    "callback_size": "sizeof(at::RecordFunctionCallback)",
    "callback_scopes": "offsetof(at::RecordFunctionCallback, scopes_)",
    "callback_needs_inputs": "offsetof(at::RecordFunctionCallback, needs_inputs_)",
    "callback_needs_outputs": "offsetof(at::RecordFunctionCallback, needs_outputs_)",
    "record_thread": "offsetof(at::RecordFunction, step_callbacks_.thread_id_)",
    "record_function": "offsetof(at::RecordFunction, fn_)",
    "record_function_size": "sizeof(at::RecordFunction::fn_)",
    "record_sequence": "offsetof(at::RecordFunction, sequence_nr_)",
    "record_inputs": "offsetof(at::RecordFunction, inputs_)",
    "record_outputs": "offsetof(at::RecordFunction, outputs_)",
    "record_forward_thread": "offsetof(at::RecordFunction, fwd_thread_id_)",
    "schema_name": "offsetof(c10::FunctionSchema, name_)",
    "schema_arguments": "offsetof(c10::FunctionSchema, arguments_)",
    "schema_returns": "offsetof(c10::FunctionSchema, returns_)",
    "argument_size": "sizeof(c10::Argument)",
    "argument_name": "offsetof(c10::Argument, name_)",
    "argument_alias": "offsetof(c10::Argument, alias_info_)",
    "argument_is_out": "offsetof(c10::Argument, is_out_)",
    "alias_is_write": "offsetof(c10::AliasInfo, isWrite_)",
    "value_size": "sizeof(c10::IValue)",
    "value_tag": "offsetof(c10::IValue, tag)",
    "tensor_tag": "c10::IValue::Tag::Tensor",
    "double_tag": "c10::IValue::Tag::Double",
    "integer_tag": "c10::IValue::Tag::Int",
    "boolean_tag": "c10::IValue::Tag::Bool",
    "list_tag": "c10::IValue::Tag::GenericList",
    "device_tag": "c10::IValue::Tag::Device",
    "list_items": "offsetof(c10::detail::ListImpl, list)",
    "tensor_storage": "offsetof(c10::TensorImpl, storage_)",
    "tensor_sizes": "offsetof(c10::TensorImpl, sizes_and_strides_)",
    "inline_rank": "C10_SIZES_AND_STRIDES_MAX_INLINE_SIZE",
    "tensor_offset": "offsetof(c10::TensorImpl, storage_offset_)",
    "tensor_type": "offsetof(c10::TensorImpl, data_type_)",
    "tensor_autograd": "offsetof(c10::TensorImpl, autograd_meta_)",
    "autograd_gradient": "offsetof(torch::autograd::AutogradMeta, grad_)",
    "storage_data": "offsetof(c10::StorageImpl, data_ptr_.ptr_.data_)",
    "storage_device": "offsetof(c10::StorageImpl, data_ptr_.device_.type_)",
    "storage_size": "offsetof(c10::StorageImpl, size_bytes_)",
    "python_tensor": "offsetof(THPVariable, cdata) + sizeof(THPVariable::cdata) - sizeof(void*)",
    "allocator_name": "slot_of(&CUDAAllocator::name)",
    "allocator_is_ready": "slot_of(&CUDAAllocator::initialized)",
    "allocator_attach": "slot_of(&CUDAAllocator::attachAllocatorTraceTracker)",
    "trace_address": "offsetof(TraceEntry, addr_)",
    "trace_size": "offsetof(TraceEntry, size_)",
}

# What the guest takes to be the same in every release.
CONSTANT = [
    "int(at::RecordScope::FUNCTION) == 0 && int(at::RecordScope::BACKWARD_FUNCTION) == 1",
    "offsetof(at::RecordFunctionCallback, sampling_prob_) == 16",
    "std::is_trivially_copyable_v<at::RecordFunctionCallback>",
    "std::is_same_v<std::variant_alternative_t<1, decltype(at::RecordFunction::fn_)>,"
    " at::RecordFunction::schema_ref_t>",
    "std::variant_size_v<decltype(at::RecordFunction::fn_)> == 2",
    "offsetof(c10::impl::SizesAndStrides, inlineStorage_) == 8",
    "int(c10::DeviceType::CPU) == 0 && int(c10::DeviceType::CUDA) == 1",
    "int(c10::ScalarType::BFloat16) == 15 && int(c10::ScalarType::Float8_e5m2) == 23",
    "int(c10::ScalarType::UInt64) == 29 && int(c10::ScalarType::Float4_e2m1fn_x2) == 45",
    "offsetof(TraceEntry, action_) == 0 && TraceEntry::ALLOC == 0",
    "TraceEntry::FREE_REQUESTED == 1 && TraceEntry::SEGMENT_ALLOC == 3",
    "TraceEntry::SEGMENT_UNMAP == 6",
    "std::is_same_v<AllocatorTraceTracker, std::function<void(const TraceEntry&)>>",
]

PROLOGUE = """
#include <ATen/record_function.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/csrc/autograd/python_variable.h>
#include <cstdio>
using namespace c10::CachingDeviceAllocator;
using namespace c10::cuda::CUDACachingAllocator;
// A pointer to a virtual function holds its offset in the table, plus one on x86-64.
template <typename Member> size_t slot_of(Member member) {
  size_t offset;
  std::memcpy(&offset, &member, sizeof offset);
  return offset / sizeof(void*);
}
"""


def program() -> str:
    checks = "".join(f"static_assert({each});\n" for each in CONSTANT)
    prints = "".join(
        f'std::printf(".{name} = %zu,\\n", size_t({value}));\n' for name, value in MEMBERS.items()
    )
    return f"{PROLOGUE}{checks}int main() {{\n{prints}std::fflush(stdout);\n}}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torch", type=Path, help="the folder of the torch package")
    parser.add_argument("--cuda", type=Path, default=Path("/usr/local/cuda"))
    arguments = parser.parse_args()
    folders = [arguments.torch / "include", arguments.cuda / "include"]
    folders.append(Path(sysconfig.get_paths()["include"]))
    with tempfile.TemporaryDirectory() as scratch:
        probe = Path(scratch) / "probe"
        # PyTorch is built with NDEBUG, which changes the layout of RecordFunction.
        command = ["c++", "-std=c++20", "-w", "-DNDEBUG", "-fno-access-control", "-x", "c++", "-"]
        command += [f"-I{folder}" for folder in folders]
        command += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-o", str(probe)]
        subprocess.run(command, input=program(), text=True, check=True)
        subprocess.run([probe], check=True)


if __name__ == "__main__":
    main()
