#pragma once

// A trace of machine code is what its threads stored to global memory.

#include "base/range_set.hpp"
#include "investigate/step/side.hpp"

namespace ptxstep {

/// Up to four bytes that one thread stored. Snapshots hold these as they are.
struct TracedStore {
  std::uint64_t address = 0;  ///< As in the launch, for a variable too.
  std::uint32_t value = 0;    ///< Not known for an atomic.
  std::uint32_t pc = 0;
  std::uint32_t block = 0;
  std::uint16_t thread = 0;
  std::uint8_t size = 0;
  std::uint8_t is_atomic = 0;
};

struct MachineTrace {
  std::vector<TracedStore> stores;  ///< In the order in which they ran.
  RangeSet blocks;
};

/// Traces the whole grid if that fits. Otherwise it traces `blocks`, and those that write to the
/// `addresses`. Throws TraceError.
MachineTrace trace_stores(const Side& side, std::vector<std::uint32_t> blocks,
                          const std::vector<DeviceAddress>& addresses);

/// For `replay --trace`. It includes the blocks that write the first bytes that differ from
/// `reference`.
StoredTrace trace_of_machine_code(const Side& side, const std::vector<Dim3>& blocks,
                                  const std::optional<Outcome>& reference);

/// Throws InputError if it does not fit the launch.
MachineTrace read_machine_trace(const StoredTrace& stored, const Launch& launch);

}  // namespace ptxstep
