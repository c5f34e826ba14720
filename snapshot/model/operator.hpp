#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/byte_range.hpp"
#include "base/element_type.hpp"
#include "base/finding.hpp"

namespace ptxstep {

/// What an operator does with a tensor. A kernel's arguments, as Triton's, do not say.
enum class TensorRole : std::uint8_t { Input, Output, InPlace, Unstated };

/// An array as the user knows it. Several may lie in one buffer, and they may overlap.
struct Tensor {
  /// Unique in its operator: a parameter's or a gradient's name, or else `argument`.
  std::string name;
  std::string argument;  ///< What the operator calls it, such as "self", "out" or "tensors[2]".
  TensorRole role = TensorRole::Unstated;
  DeviceAddress address;  ///< Of the element whose indices are all zero.
  ElementType type = ElementType::U8;
  std::vector<std::uint64_t> shape;   ///< Empty for a scalar.
  std::vector<std::int64_t> strides;  ///< In elements, one for each dimension.

  std::uint64_t element_count() const;
  /// The addresses from its lowest byte to its highest. Empty if it has no elements.
  ByteRange extent() const;

  friend bool operator==(const Tensor&, const Tensor&) = default;
};

/// An argument of a Triton kernel, or an option such as num_warps, which recompiling it needs.
struct JitArgument {
  std::string name;
  // These are Python literals, as docs/snapshot-format.md describes.
  std::string type;   ///< Triton's name for it. Empty for an option.
  std::string value;  ///< Empty if it has no literal.

  friend bool operator==(const JitArgument&, const JitArgument&) = default;
};

/// One step of the user's program, which made one or more consecutive launches.
struct Operator {
  std::uint64_t id = 0;  ///< Differs each time that the program runs the step.
  OperatorSite site;
  /// All of its tensors. A launch holds the contents of only those that it reaches.
  std::vector<Tensor> tensors;
  std::vector<JitArgument> jit_arguments{};

  friend bool operator==(const Operator&, const Operator&) = default;
};

}  // namespace ptxstep
