#pragma once

#include <vector>

#include "base/finding.hpp"
#include "base/range_set.hpp"
#include "ptx/events/step.hpp"

namespace ptxstep::ptx {

/// The global memory that one instruction accessed in one way.
struct InstructionAccesses {
  Finding place;  ///< Only its lines are set.
  RangeSet addresses;
  bool writes = false;
  bool is_strong = false;
  bool is_noncoherent = false;
  bool precedes_wait = false;    ///< Its thread had not waited for the launch that it depends on.
  bool follows_trigger = false;  ///< Its block had let the launch that depends on it begin.
  Pc pc = 0;
};

/// What is needed to find a launch's races with others that may run at the same time.
struct LaunchAccesses {
  std::vector<InstructionAccesses> instructions;
  RangeSet flags;  ///< The addresses through which it released its stores.
  /// It let the next launch begin while the one before it might still be running.
  bool triggers_before_wait = false;
};

}  // namespace ptxstep::ptx
