#pragma once

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// Finds a `setmaxnreg` that goes the wrong way, or that only part of a warpgroup runs.
class RegisterChecker {
 public:
  explicit RegisterChecker(Context& context) : context_(context) {}

  void on(const RegisterRequest& request);
  void on(const LaunchEnd& end);

 private:
  struct Participants {
    ThreadStep first;
    std::uint32_t warps = 0;  ///< A bit for each of the warpgroup's.
  };

  Context& context_;
  /// By block, warpgroup and count. Triton's warps ask for one count at different instructions.
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, Participants> requests_;
};

}  // namespace ptxstep::ptx
