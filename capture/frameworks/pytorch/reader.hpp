#pragma once

#include <cstring>
#include <map>
#include <mutex>

#include "capture/frameworks/common/foreign_memory.hpp"
#include "capture/frameworks/common/operator_record.hpp"
#include "capture/frameworks/common/python_objects.hpp"
#include "capture/frameworks/pytorch/layout.hpp"

namespace ptxstep {

/// c10::DeviceType.
enum class TorchDevice : std::int8_t { Cpu, Cuda };

/// An operator's signature. It is never destroyed.
struct TorchSchema {
  const void* original = nullptr;
  const std::string* name = nullptr;
  bool is_built_in = false;
  std::vector<OperatorRecord::Argument> arguments;
  std::vector<OperatorRecord::Argument> results;
  /// The results again, as they are named when another operator makes the call.
  std::vector<OperatorRecord::Argument> temporaries;
};

/// Reads PyTorch's objects, and calls none of its code: a tensor's accessors may run Python, throw,
/// or copy its storage. Safe from any thread that owns what it reads.
class TorchReader {
 public:
  /// Tensors on other devices are passed over.
  TorchReader(const PyTorchLayout& layout, TorchDevice device) : layout_(layout), device_(device) {}

  // A `call` is an at::RecordFunction.
  /// Null for a call that is only a named range, such as that of an autograd.Function.
  const TorchSchema* schema_of(const char* call);
  /// The number of the autograd node that the call makes or runs, or a negative number.
  std::int64_t sequence_of(const char* call) const {
    return member_of<std::int64_t>(call, layout_.record_sequence);
  }
  std::uint64_t thread_of(const char* call) const {
    return member_of<std::uint64_t>(call, layout_.record_thread);
  }
  std::uint64_t forward_thread_of(const char* call) const {
    return member_of<std::uint64_t>(call, layout_.record_forward_thread);
  }
  /// Whether an input is the device itself, as in `torch.zeros(3, device="cuda")`.
  bool names_device(const char* call) const;
  OperatorRecord::Constants constants_of(const char* call) const;

  /// Calls `visit(argument, tensor)` for each input. Valid only while the call starts. Returns
  /// whether an input wraps other tensors, as a DTensor, a sparse tensor or one under `vmap` does.
  template <typename Visit>
  bool for_each_input(const char* call, const TorchSchema& schema, const Visit& visit) const {
    return for_each_tensor(inputs_of(call), schema.arguments, visit);
  }
  template <typename Visit>
  void for_each_output(const char* call, std::span<const OperatorRecord::Argument> results,
                       const Visit& visit) const {
    for_each_tensor(vector_at(call, layout_.record_outputs), results, visit);
  }

  /// These return nothing for an object that is no tensor, or has no elements in plain memory.
  std::optional<TensorView> tensor_in(const PyReference& object) const;
  std::optional<TensorView> gradient_of(const TensorView& tensor) const;

 private:
  using Memory = std::span<const char>;

  static Memory vector_at(const char* object, std::size_t offset) {
    return {member_of(object, offset), member_of(object, offset + sizeof(void*))};
  }
  Memory inputs_of(const char* call) const {
    return {
        member_of(call, layout_.record_inputs),
        member_of<std::size_t>(call, layout_.record_inputs + sizeof(void*)) * layout_.value_size};
  }
  std::size_t tag_of(const char* value) const {
    return member_of<std::uint32_t>(value, layout_.value_tag);
  }

  template <typename Visit>
  bool for_each_tensor(Memory values, std::span<const OperatorRecord::Argument> arguments,
                       const Visit& visit) const {
    bool has_wrapper = false;
    const auto visit_if_tensor = [&](const char* value, const OperatorRecord::Argument& argument) {
      if (tag_of(value) == layout_.tensor_tag) {
        if (const std::optional<TensorView> tensor = read_tensor(member_of(value, 0))) {
          visit(argument, *tensor);
        } else {
          has_wrapper = has_wrapper || is_wrapper(member_of(value, 0));
        }
      }
    };
    for (std::size_t i = 0; i < arguments.size() && i * layout_.value_size < values.size(); ++i) {
      const char* value = &values[i * layout_.value_size];
      OperatorRecord::Argument argument = arguments[i];
      visit_if_tensor(value, argument);
      for_each_item(value, [&](const char* item) {
        ++argument.list_index;
        visit_if_tensor(item, argument);
      });
    }
    return has_wrapper;
  }

  /// The items of a list of lists, such as an all-gather's outputs, count as one list.
  template <typename Visit>
  void for_each_item(const char* value, const Visit& visit) const {
    if (tag_of(value) != layout_.list_tag) {
      return;
    }
    const Memory items = vector_at(member_of(value, 0), layout_.list_items);
    for (std::size_t at = 0; at < items.size(); at += layout_.value_size) {
      if (tag_of(&items[at]) == layout_.list_tag) {
        for_each_item(&items[at], visit);
      } else {
        visit(&items[at]);
      }
    }
  }

  /// `tensor` is a c10::TensorImpl.
  std::optional<TensorView> read_tensor(const char* tensor) const {
    return read_tensor(tensor, device_);
  }
  std::optional<TensorView> read_tensor(const char* tensor, TorchDevice device) const;
  void add_constant(const char* value, OperatorRecord::Constants& constants) const;
  bool is_wrapper(const char* tensor) const;
  bool still_describes(const TorchSchema& schema, const char* original) const;
  TorchSchema read_schema(const char* original) const;

  PyTorchLayout layout_;
  TorchDevice device_;
  std::array<std::atomic<const TorchSchema*>, 1024> recent_schemas_{};
  std::mutex mutex_;
  std::multimap<const void*, TorchSchema> schemas_;
};

}  // namespace ptxstep
