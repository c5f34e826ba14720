#include "harness/launch/pointer_types.hpp"

#include <algorithm>

#include "snapshot/model/launch_tensors.hpp"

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

/// A quick filter that avoids resolving the pointers, which sorts all the launch's buffers.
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

std::map<std::uint64_t, InferredType> BufferUses::types_of(std::size_t buffer) {
  std::map<std::uint64_t, InferredType> types;
  const Buffer& holder = launch_.buffers[buffer];
  for (const Tensor* tensor : tensors_in(launch_, holder)) {
    types.try_emplace(tensor->extent().begin - holder.address.value,
                      InferredType{tensor->type, TypeOrigin::Tensor});
  }
  if (!types.empty() && holder.bounds == Bounds::Block) {
    return types;
  }
  if (const std::string& symbol = launch_.buffers[buffer].symbol;
      !symbol.empty() && launch_.code->has_ptx()) {
    const ptx::KernelUse* use = ModuleFacts::of(launch_.code)->use_of(launch_.kernel);
    if (use && use->variables.contains(symbol)) {
      types[0] = {use->variables.at(symbol), TypeOrigin::Ptx};
    }
  }
  if (!pointers_) {
    if (!may_be_pointed_into(launch_.buffers[buffer], launch_.parameter_bytes)) {
      return types;
    }
    uses_ = parameter_uses(launch_);
    declared_ = parameter_cpp_types(launch_.kernel, launch_.parameters.size());
    pointers_.emplace();
    for (const ParameterPointer& pointer : parameter_pointers(launch_)) {
      pointers_->emplace(pointer.target.buffer, pointer);
    }
  }
  for (auto [each, end] = pointers_->equal_range(buffer); each != end; ++each) {
    const std::uint64_t offset = each->second.target.offset;
    const auto type = offset == launch_.buffers[buffer].size()
                          ? std::nullopt
                          : type_behind(launch_, each->second, uses_, declared_);
    const auto known = types.find(offset);
    if (type && (known == types.end() || (type->origin != TypeOrigin::Guess &&
                                          known->second.origin != TypeOrigin::Tensor))) {
      types[offset] = *type;
    }
  }
  return types;
}

std::map<std::uint64_t, InferredType> types_in_use(const Launch& launch, std::size_t buffer) {
  return BufferUses(launch).types_of(buffer);
}

}  // namespace ptxstep
