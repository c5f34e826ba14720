#pragma once

#include <functional>

#include "check/tags/execution.hpp"

namespace ptxstep::ptx {

/// Finds which bytes of an instruction's results depend on unwritten bytes, by rerunning it with
/// other values in them. Masks, selects and matrix products thus need no rules of their own.
class Probe {
 public:
  /// Call before the instruction runs.
  void begin(const Execution& execution);
  /// Call these while it runs, with the unwritten bytes that it reads and the bytes that it stores.
  void add_unwritten(std::byte* byte) { unwritten_.push_back(byte); }
  void add_stored(MutableByteSpan bytes) {
    stored_.push_back(bytes);
    overwritten_.insert(overwritten_.end(), bytes.begin(), bytes.end());
  }

  /// Call after it has run. Registers and memory are left as the instruction left them.
  void run(const Execution& execution, const std::function<void()>& run_again);

  std::uint32_t dependent_bytes(std::size_t result, unsigned lane) const {
    return results_[result][lane];
  }
  /// `stored_byte` counts through all the bytes given to `add_stored`, in order.
  bool is_dependent(std::size_t stored_byte) const { return stored_dependence_[stored_byte]; }

 private:
  using LaneValues = std::array<std::uint64_t, warp_size>;

  void disturb(const Execution& execution, unsigned round) const;
  void compare(const Execution& execution, const std::vector<LaneValues>& results,
               const Bytes& stored);

  std::vector<LaneValues> inputs_;
  std::vector<std::byte*> unwritten_;
  std::vector<MutableByteSpan> stored_;
  Bytes overwritten_;  ///< What `stored_` held before, since a product may add to it.
  std::vector<std::array<std::uint8_t, warp_size>> results_;
  std::vector<bool> stored_dependence_;
};

}  // namespace ptxstep::ptx
