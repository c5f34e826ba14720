#pragma once

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// Reports the accesses that would fault on a GPU, unless another checker has explained them.
class FaultChecker {
 public:
  explicit FaultChecker(Context& context) : context_(context) {}

  void on(const FaultyAccess& event);

  const std::optional<ThreadStep>& first_fault() const { return first_fault_; }

 private:
  Context& context_;
  std::optional<ThreadStep> first_fault_;
};

}  // namespace ptxstep::ptx
