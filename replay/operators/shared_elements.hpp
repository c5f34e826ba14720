#pragma once

#include <optional>

#include "replay/diff/paired_contents.hpp"
#include "replay/operators/operator_runs.hpp"

namespace ptxstep {

/// The elements that two operands have in common, whatever their strides.
class SharedElements {
 public:
  /// Returns nothing if the types differ, or the shapes have no rows in common. The operands must
  /// outlive the result.
  static std::optional<SharedElements> of(const Operand& a, const Operand& b);

  /// Whether either operand has elements besides.
  bool is_part() const { return is_part_; }
  /// An element's number among those shared gives its position in this shape, and so in a's tensor.
  const std::vector<std::uint64_t>& shape() const { return part_of_a_.shape; }

  PairedContents before() const { return gather(a_->before, b_->before); }
  PairedContents after() const { return gather(a_->after, b_->after); }
  /// True if the operands began the same. It is quick, and may miss that they did.
  bool began_with_same_bytes() const;

 private:
  SharedElements(const Operand& a, const Operand& b)
      : a_(&a), b_(&b), part_of_a_(a.tensor), part_of_b_(b.tensor) {}

  bool cut_to_shorter_dimensions();
  bool cut_to_leading_rows();
  PairedContents gather(const Blob& of_a, const Blob& of_b) const;

  const Operand* a_;
  const Operand* b_;
  Tensor part_of_a_;
  Tensor part_of_b_;
  bool is_part_ = false;
};

}  // namespace ptxstep
