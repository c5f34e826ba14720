#pragma once

#include <memory>

#include "capture/inject/driver_guest.hpp"
#include "capture/inject/mirror.hpp"
#include "capture/inject/planned_launch.hpp"
#include "capture/record/call_site.hpp"
#include "capture/record/culprit.hpp"
#include "capture/snapshot/writer.hpp"

namespace ptxstep {

/// One call of the program's that runs kernels: a launch, or a graph's.
struct Submission {
  std::vector<PlannedLaunch> launches;
  std::vector<Allocation> memory;
  std::shared_ptr<const CallSite> call_site;
  std::uint32_t stack_bytes = 0;
  /// All of the program's allocations, unless there are too many to list.
  std::shared_ptr<const AllocationList> program_memory;
  /// Only where hangs are watched for.
  std::shared_ptr<const Owned<CUevent>> finished;

  bool is_chosen() const;

  /// Finds the variables and allocations that the parameters lead to, directly or through pointers
  /// that the host stored. Those that kernels stored cannot be followed without waiting, so while
  /// the program has little memory, or on request, it takes all of it.
  void choose_memory(ProgramAddresses& addresses, CUdevice device, bool all_memory);

  /// Its launches over what the mirror holds, which goes into the snapshot.
  Suspects read_from(const Mirror& mirror, SnapshotWriter& writer, const Finding& fault) const;
};

}  // namespace ptxstep
