#pragma once

#include <set>
#include <string>
#include <vector>

#include "capture/inject/planned_launch.hpp"

namespace ptxstep {

/// What a kernel can read and a snapshot cannot hold.
class UnsavedState {
 public:
  /// A texture or surface object. The two kinds may share numbers.
  void add_handle(std::uint64_t handle) { handles_.insert(handle); }
  void remove_handle(std::uint64_t handle);

  /// Names whatever of that the launch may use.
  std::vector<std::string> gaps_of(const PlannedLaunch& launch);

 private:
  bool may_use_a_handle(const PlannedLaunch& launch);

  std::multiset<std::uint64_t> handles_;
  std::map<std::shared_ptr<const Code>, bool> has_texture_instructions_;
};

}  // namespace ptxstep
