#include "harness/launch/pointer_types.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

std::optional<InferredType> type_behind(const Launch& launch, const ParameterPointer& pointer,
                                        const std::vector<ptx::ParameterUse>& uses,
                                        const std::vector<CppType>& declared) {
  std::optional<ElementType> in_signature;
  for (std::size_t i = 0; i < launch.parameters.size(); ++i) {
    if (launch.parameters[i].offset == pointer.position && declared[i].is_pointer) {
      in_signature = declared[i].element;
    }
  }
  const auto use = std::ranges::find(uses, pointer.position, &ptx::ParameterUse::offset);
  const std::optional<ElementType> in_ptx = use == uses.end() ? std::nullopt : use->pointee;
  // PTX seldom shows whether an integer is signed, and never that two floats are one complex
  // number.
  const bool signature_knows_more =
      in_signature &&
      (!in_ptx || use->pointee_is_guess || class_of(*in_signature) == ElementClass::Complex ||
       (is_integer(*in_ptx) && size_of(*in_signature) > 1));
  if (signature_knows_more) {
    return InferredType{*in_signature, TypeOrigin::Signature};
  }
  if (in_ptx) {
    return InferredType{*in_ptx, use->pointee_is_guess ? TypeOrigin::Guess : TypeOrigin::Ptx};
  }
  return std::nullopt;
}

/// Much quicker than resolving the pointers, which sorts all the launch's buffers.
bool may_be_pointed_into(const Buffer& buffer, ByteSpan parameters) {
  for (std::size_t at = 0; at + sizeof(DeviceAddress) <= parameters.size(); ++at) {
    if (load<std::uint64_t>(parameters, at) - buffer.address.value < buffer.size()) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::vector<ParameterPointer> parameter_pointers(const Launch& launch) {
  const AddressMap addresses(launch.buffers);
  std::vector<ParameterPointer> pointers;
  for (std::uint32_t at = 0; at + sizeof(DeviceAddress) <= launch.parameter_bytes.size();
       at += sizeof(DeviceAddress)) {
    if (const auto target = addresses.resolve({load<std::uint64_t>(launch.parameter_bytes, at)})) {
      pointers.push_back({at, *target});
    }
  }
  return pointers;
}

std::map<std::uint64_t, InferredType> types_in_use(const Launch& launch, std::size_t buffer) {
  std::map<std::uint64_t, InferredType> types;
  if (const std::string& symbol = launch.buffers[buffer].symbol;
      !symbol.empty() && launch.code->has_ptx()) {
    const ptx::KernelUse* use = ModuleFacts::of(launch.code)->use_of(launch.kernel);
    if (use && use->variables.contains(symbol)) {
      types[0] = {use->variables.at(symbol), TypeOrigin::Ptx};
    }
  }
  if (!may_be_pointed_into(launch.buffers[buffer], launch.parameter_bytes)) {
    return types;
  }
  const auto uses = parameter_uses(launch);
  const auto declared = parameter_cpp_types(launch.kernel, launch.parameters.size());
  for (const ParameterPointer& pointer : parameter_pointers(launch)) {
    if (pointer.target.buffer != buffer || pointer.target.offset == launch.buffers[buffer].size()) {
      continue;
    }
    const auto type = type_behind(launch, pointer, uses, declared);
    if (type && (!types.contains(pointer.target.offset) || type->origin != TypeOrigin::Guess)) {
      types[pointer.target.offset] = *type;
    }
  }
  return types;
}

}  // namespace ptxstep
