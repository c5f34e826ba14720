#pragma once

#include <map>
#include <vector>

#include "harness/launch/signature.hpp"

namespace ptxstep {

/// A word of a launch's parameters that points into one of its buffers.
struct ParameterPointer {
  std::uint32_t position = 0;  ///< In the parameter bytes.
  BufferOffset target;
};

std::vector<ParameterPointer> parameter_pointers(const Launch& launch);

enum class TypeOrigin { Option, Spec, Tensor, Ptx, Signature, Guess };

struct InferredType {
  ElementType type = ElementType::U8;
  TypeOrigin origin = TypeOrigin::Guess;
};

/// Infers the types as which a kernel accesses its buffers. The shared analysis is done once.
class BufferUses {
 public:
  explicit BufferUses(const Launch& launch) : launch_(launch) {}

  /// Returns the buffer's types, keyed by the offset at which each starts.
  std::map<std::uint64_t, InferredType> types_of(std::size_t buffer);

 private:
  const Launch& launch_;
  std::optional<std::multimap<std::size_t, ParameterPointer>> pointers_;  ///< By their buffer.
  std::vector<ptx::ParameterUse> uses_;
  std::vector<CppType> declared_;
};

/// BufferUses::types_of, for a caller that needs only one buffer.
std::map<std::uint64_t, InferredType> types_in_use(const Launch& launch, std::size_t buffer);

}  // namespace ptxstep
