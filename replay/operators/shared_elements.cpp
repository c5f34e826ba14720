#include "replay/operators/shared_elements.hpp"

#include <algorithm>
#include <set>

#include "snapshot/model/tensor_contents.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {

std::optional<SharedElements> SharedElements::of(const Operand& a, const Operand& b) {
  if (a.tensor.type != b.tensor.type) {
    return std::nullopt;
  }
  SharedElements shared(a, b);
  Tensor& x = shared.part_of_a_;
  Tensor& y = shared.part_of_b_;
  if (const std::size_t rank = y.shape.size(); a.is_transposed != b.is_transposed && rank >= 2) {
    std::swap(y.shape[rank - 1], y.shape[rank - 2]);
    std::swap(y.strides[rank - 1], y.strides[rank - 2]);
  }
  // A batch is often flattened into the rows, so equal counts go by the order of the elements.
  if (x.shape != y.shape && x.element_count() == y.element_count()) {
    return shared;
  }
  if (x.shape.size() == y.shape.size()) {
    return shared.cut_to_shorter_dimensions() ? std::optional(shared) : std::nullopt;
  }
  return shared.cut_to_leading_rows() ? std::optional(shared) : std::nullopt;
}

/// One length may differ, such as the batch's, in as many dimensions as have it. Tensors that
/// differ in more than that are not parts of one another.
bool SharedElements::cut_to_shorter_dimensions() {
  std::set<std::pair<std::uint64_t, std::uint64_t>> differing;
  for (std::size_t i = 0; i < part_of_a_.shape.size(); ++i) {
    std::uint64_t& of_a = part_of_a_.shape[i];
    std::uint64_t& of_b = part_of_b_.shape[i];
    if (of_a != of_b) {
      differing.emplace(of_a, of_b);
    }
    const bool both_repeat = part_of_a_.strides[i] == 0 && part_of_b_.strides[i] == 0;
    of_a = of_b = both_repeat ? 1 : std::min(of_a, of_b);
  }
  is_part_ = !differing.empty();
  return differing.size() <= 1;
}

bool SharedElements::cut_to_leading_rows() {
  // One side may have spelt out a broadcast, such as a bias for every row.
  const Tensor plain_a = without_broadcast(part_of_a_);
  const Tensor plain_b = without_broadcast(part_of_b_);
  if (plain_a.element_count() == plain_b.element_count()) {
    part_of_a_ = plain_a;
    part_of_b_ = plain_b;
    return true;
  }
  is_part_ = true;
  return !part_of_a_.shape.empty() && !part_of_b_.shape.empty() &&
         part_of_a_.shape.back() == part_of_b_.shape.back();
}

bool SharedElements::began_with_same_bytes() const {
  return have_same_layout(part_of_a_, part_of_b_) &&
         bytes_under(part_of_a_, a_->start, a_->before) ==
             bytes_under(part_of_b_, b_->start, b_->before);
}

PairedContents SharedElements::gather(const Blob& of_a, const Blob& of_b) const {
  const Blob x = gather_elements(part_of_a_, a_->start, of_a);
  const Blob y = gather_elements(part_of_b_, b_->start, of_b);
  const std::uint64_t size = std::min(x.size(), y.size());
  return {x.slice(0, size), y.slice(0, size)};
}

}  // namespace ptxstep
