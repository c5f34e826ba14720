#pragma once

// PyTorch has no stable interface for watching operators, and many users have no compiler to build
// a hook with. So the guest reads PyTorch's objects by their offsets, which a table gives for each
// release. scripts/pytorch_layout.py prints them from a release's headers.

#include <cstddef>
#include <optional>
#include <string_view>

namespace ptxstep {

/// Byte offsets, sizes, tags and slots in a virtual table. The defaults are those of 2.11.
struct PyTorchLayout {
  // at::RecordFunctionCallback
  std::size_t callback_size = 40;
  std::size_t callback_scopes = 24;
  std::size_t callback_needs_inputs = 34;
  std::size_t callback_needs_outputs = 35;
  // at::RecordFunction
  std::size_t record_thread = 88;
  std::size_t record_function = 160;
  std::size_t record_function_size = 40;
  std::size_t record_sequence = 200;
  std::size_t record_inputs = 208;
  std::size_t record_outputs = 280;
  std::size_t record_forward_thread = 304;
  // c10::FunctionSchema, c10::Argument and c10::AliasInfo
  std::size_t schema_name = 0;
  std::size_t schema_arguments = 64;
  std::size_t schema_returns = 88;
  std::size_t argument_size = 112;
  std::size_t argument_name = 0;
  std::size_t argument_alias = 96;
  std::size_t argument_is_out = 105;
  std::size_t alias_is_write = 136;
  // c10::IValue and c10::detail::ListImpl
  std::size_t value_size = 16;
  std::size_t value_tag = 8;
  std::size_t tensor_tag = 1;
  std::size_t double_tag = 3;
  std::size_t integer_tag = 5;
  std::size_t boolean_tag = 10;
  std::size_t list_tag = 14;
  std::size_t device_tag = 18;
  std::size_t list_items = 16;
  // c10::TensorImpl, AutogradMeta, c10::StorageImpl and THPVariable
  std::size_t tensor_storage = 16;
  std::size_t tensor_sizes = 64;
  std::size_t inline_rank = 5;
  std::size_t tensor_offset = 152;
  std::size_t tensor_type = 168;
  std::size_t tensor_autograd = 24;
  std::size_t autograd_gradient = 40;
  std::size_t storage_data = 16;
  std::size_t storage_device = 40;
  std::size_t storage_size = 48;
  std::size_t python_tensor = 16;
  // CUDAAllocator and TraceEntry
  std::size_t allocator_name = 49;
  std::size_t allocator_is_ready = 6;
  std::size_t allocator_attach = 44;
  std::size_t trace_address = 8;
  std::size_t trace_size = 40;
};

/// `version` is as in `torch.__version__`. Returns nothing for a release that is not in the table,
/// and for a build from between releases, whose layout may be that of neither.
std::optional<PyTorchLayout> pytorch_layout_of(std::string_view version);

/// Such as "2.11 to 2.16".
std::string_view known_pytorch_releases();

}  // namespace ptxstep
