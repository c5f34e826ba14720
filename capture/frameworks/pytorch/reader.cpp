#include "capture/frameworks/pytorch/reader.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t max_rank = 64;

/// Converts a c10::ScalarType. A type that ptxstep lacks is read as unsigned integers of its size.
std::optional<ElementType> element_type_of_scalar(unsigned scalar_type) {
  using enum ElementType;
  static constexpr std::array types{U8,   I8,   I16, I32,  I64,  F16, F32,
                                    F64,  U32,  C64, C128,                   // To ComplexDouble.
                                    U8,   I8,   U8,  I32,  BF16,             // To BFloat16.
                                    U8,   U8,   U8,  U8,   U8,   U8,  U16,   // To Bits16.
                                    E5M2, E4M3, U8,  U8,   U16,  U32, U64};  // To UInt64.
  constexpr unsigned last_of_one_byte = 45;
  if (scalar_type < types.size()) {
    return types[scalar_type];
  }
  return scalar_type <= last_of_one_byte ? std::optional(U8) : std::nullopt;
}

const std::string& string_at(const char* object, std::size_t offset) {
  return *reinterpret_cast<const std::string*>(object + offset);
}

/// A schema says that an argument is written, and not whether it is read.
bool only_overwrites(std::string_view name) {
  return is_among(name, {"aten::copy_", "aten::fill_", "aten::zero_", "aten::normal_",
                         "aten::uniform_", "aten::random_", "aten::bernoulli_",
                         "aten::exponential_", "aten::_foreach_copy_", "aten::_foreach_zero_"});
}

/// For arguments that are written although their schema does not say so.
TensorRole unmarked_role(std::string_view name, std::string_view argument) {
  if (name.starts_with("c10d::")) {
    const bool is_sent = argument.starts_with("input") || name == "c10d::send";
    return is_sent ? TensorRole::Input : TensorRole::Unstated;
  }
  // A schema that was inferred from a C++ function numbers its arguments, and marks none.
  if (argument.starts_with('_') && parse_unsigned(argument.substr(1))) {
    return TensorRole::Unstated;
  }
  const bool is_statistic = is_among(argument, {"running_mean", "running_var"});
  return is_statistic && !contains(name, "backward") ? TensorRole::InPlace : TensorRole::Input;
}

}  // namespace

[[gnu::hot]] std::optional<TensorView> TorchReader::read_tensor(const char* tensor,
                                                                TorchDevice device) const {
  // Fake, sparse and wrapper tensors have no storage, or one with no data on the device.
  const char* storage = tensor ? member_of(tensor, layout_.tensor_storage) : nullptr;
  if (storage == nullptr || member_of<TorchDevice>(storage, layout_.storage_device) != device) {
    return std::nullopt;
  }
  const auto start = member_of<std::uint64_t>(storage, layout_.storage_data);
  const auto size = member_of<std::int64_t>(storage, layout_.storage_size);
  const auto type = element_type_of_scalar(member_of<std::uint16_t>(tensor, layout_.tensor_type));
  if (start == 0 || size <= 0 || !type) {
    return std::nullopt;
  }
  const auto rank = member_of<std::size_t>(tensor, layout_.tensor_sizes);
  const bool is_inline = rank <= layout_.inline_rank;
  const char* numbers = tensor + layout_.tensor_sizes + sizeof rank;
  const auto* shape =
      reinterpret_cast<const std::int64_t*>(is_inline ? numbers : member_of(numbers, 0));
  const std::int64_t* strides = shape + (is_inline ? layout_.inline_rank : rank);

  const auto first = member_of<std::uint64_t>(tensor, layout_.tensor_offset);
  std::uint64_t last = first;
  for (std::size_t i = 0; i < rank; ++i) {
    if (shape[i] <= 0 || strides[i] < 0) {
      return std::nullopt;
    }
    last += static_cast<std::uint64_t>(shape[i] - 1) * static_cast<std::uint64_t>(strides[i]);
  }
  // FSDP shrinks a storage and leaves its tensors' shapes as they were.
  const std::uint64_t element_size = size_of(*type);
  if (first > last || last >= static_cast<std::uint64_t>(size) / element_size || rank > max_rank) {
    return std::nullopt;
  }
  return TensorView{.identity = tensor,
                    .storage = {start, start + static_cast<std::uint64_t>(size)},
                    .address = {start + first * element_size},
                    .type = *type,
                    .shape = {shape, rank},
                    .strides = {strides, rank}};
}

bool TorchReader::is_wrapper(const char* tensor) const {
  // An undefined tensor has no storage either, and has no type.
  if (tensor == nullptr ||
      !element_type_of_scalar(member_of<std::uint16_t>(tensor, layout_.tensor_type))) {
    return false;
  }
  const char* storage = member_of(tensor, layout_.tensor_storage);
  return storage == nullptr ||
         (member_of<TorchDevice>(storage, layout_.storage_device) == device_ &&
          member_of<std::uint64_t>(storage, layout_.storage_data) == 0 &&
          member_of<std::int64_t>(storage, layout_.storage_size) > 0);
}

std::optional<TensorView> TorchReader::tensor_in(const PyReference& object) const {
  if (!object.has_base_type("torch._C.TensorBase")) {
    return std::nullopt;
  }
  return read_tensor(member_of(reinterpret_cast<const char*>(object.get()), layout_.python_tensor));
}

std::optional<TensorView> TorchReader::gradient_of(const TensorView& tensor) const {
  const char* autograd =
      member_of(static_cast<const char*>(tensor.identity), layout_.tensor_autograd);
  return autograd ? read_tensor(member_of(autograd, layout_.autograd_gradient)) : std::nullopt;
}

bool TorchReader::names_device(const char* call) const {
  const Memory inputs = inputs_of(call);
  for (std::size_t at = 0; at < inputs.size(); at += layout_.value_size) {
    if (tag_of(&inputs[at]) == layout_.device_tag &&
        member_of<TorchDevice>(&inputs[at], 0) == device_) {
      return true;
    }
  }
  return false;
}

void TorchReader::add_constant(const char* value, OperatorRecord::Constants& constants) const {
  const std::size_t tag = tag_of(value);
  if (tag == layout_.double_tag) {
    constants.add(member_of<double>(value, 0));
  } else if (tag == layout_.integer_tag) {
    constants.add(static_cast<double>(member_of<std::int64_t>(value, 0)));
  } else if (tag == layout_.boolean_tag) {
    constants.add(member_of<bool>(value, 0) ? 1 : 0);
  }
  for_each_item(value, [&](const char* item) { add_constant(item, constants); });
  // Python's numbers often arrive as tensors on the host.
  const std::optional<TensorView> tensor =
      tag == layout_.tensor_tag ? read_tensor(member_of(value, 0), TorchDevice::Cpu) : std::nullopt;
  if (!tensor) {
    return;
  }
  const auto* data = std::bit_cast<const char*>(tensor->address.value);
  if (tensor->shape.empty() && tensor->type == ElementType::F64) {
    constants.add(member_of<double>(data, 0));
  } else if (tensor->shape.empty() && tensor->type == ElementType::F32) {
    constants.add(member_of<float>(data, 0));
  } else if (tensor->shape.empty() && tensor->type == ElementType::I64) {
    constants.add(static_cast<double>(member_of<std::int64_t>(data, 0)));
  } else {
    constants.has_unknown = true;
  }
}

OperatorRecord::Constants TorchReader::constants_of(const char* call) const {
  OperatorRecord::Constants constants;
  const Memory inputs = inputs_of(call);
  for (std::size_t at = 0; at < inputs.size(); at += layout_.value_size) {
    add_constant(&inputs[at], constants);
  }
  return constants;
}

TorchSchema TorchReader::read_schema(const char* original) const {
  TorchSchema schema{original, intern(string_at(original, layout_.schema_name))};
  schema.is_built_in = schema.name->starts_with("aten::");
  const Memory arguments = vector_at(original, layout_.schema_arguments);
  for (std::size_t at = 0; at < arguments.size(); at += layout_.argument_size) {
    const char* alias = member_of(&arguments[at], layout_.argument_alias);
    const std::string* word = intern(string_at(&arguments[at], layout_.argument_name));
    TensorRole role = unmarked_role(*schema.name, *word);
    if (alias != nullptr && member_of<bool>(alias, layout_.alias_is_write)) {
      const bool is_out = member_of<bool>(&arguments[at], layout_.argument_is_out);
      role = is_out || only_overwrites(*schema.name) ? TensorRole::Output : TensorRole::InPlace;
    }
    schema.arguments.push_back({word, -1, role});
  }
  const Memory results = vector_at(original, layout_.schema_returns);
  const std::string short_name = schema.name->substr(schema.name->rfind(':') + 1);
  for (std::size_t at = 0; at < results.size(); at += layout_.argument_size) {
    std::string word = string_at(&results[at], layout_.argument_name);
    if (word.empty()) {
      const bool is_alone = results.size() == layout_.argument_size;
      word = is_alone ? "out" : fmt::format("out[{}]", schema.results.size());
    }
    schema.results.push_back({intern(word), -1, TensorRole::Output});
    schema.temporaries.push_back({intern(fmt::format("{}.{}", short_name, word))});
  }
  return schema;
}

/// A library of operators may be unloaded, and another schema may then take the address.
bool TorchReader::still_describes(const TorchSchema& schema, const char* original) const {
  return schema.original == original &&
         (schema.is_built_in || (*schema.name == string_at(original, layout_.schema_name) &&
                                 schema.arguments.size() * layout_.argument_size ==
                                     vector_at(original, layout_.schema_arguments).size()));
}

[[gnu::hot]] const TorchSchema* TorchReader::schema_of(const char* call) {
  // The function is a variant of a name and a schema, whose index is in its last word.
  const char* function = call + layout_.record_function;
  if (member_of<std::uint8_t>(function, layout_.record_function_size - sizeof(void*)) != 1) {
    return nullptr;
  }
  const char* original = member_of(function, 0);
  auto& recent = recent_schemas_[cache_slot_of(original, recent_schemas_.size())];
  const TorchSchema* schema = recent.load(std::memory_order_acquire);
  if (schema != nullptr && still_describes(*schema, original)) {
    return schema;
  }
  const std::lock_guard lock(mutex_);
  const auto [first, end] = schemas_.equal_range(original);
  const auto known = std::find_if(
      first, end, [&](const auto& entry) { return still_describes(entry.second, original); });
  schema = &(known != end ? known : schemas_.emplace(original, read_schema(original)))->second;
  recent.store(schema, std::memory_order_release);
  return schema;
}

}  // namespace ptxstep
