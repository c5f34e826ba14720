#pragma once

#include "check/shadow/shadows.hpp"

namespace ptxstep::ptx {

/// The place that a warp polls.
struct PolledPlace {
  Extent extent;
  const std::byte* host = nullptr;
  std::optional<ShadowAccess> last_store;
  bool has_writer_exited = false;
};

/// Who waits for what: the place, what it holds, the test that fails, and who last wrote it.
std::string describe_poll(const FindingLog& log, Warp& warp, const Poll& poll,
                          const PolledPlace& place, Finding* hang);

}  // namespace ptxstep::ptx
