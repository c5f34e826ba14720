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

enum class TypeOrigin { Option, Spec, Ptx, Signature, Guess };

struct InferredType {
  ElementType type = ElementType::U8;
  TypeOrigin origin = TypeOrigin::Guess;
};

/// The types that the kernel reads and writes a buffer as, by the offset that each starts at.
std::map<std::uint64_t, InferredType> types_in_use(const Launch& launch, std::size_t buffer);

}  // namespace ptxstep
