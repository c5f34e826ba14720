#pragma once

#include <set>

#include "check/core/extents.hpp"
#include "check/core/finding_log.hpp"
#include "check/core/resident_blocks.hpp"

namespace ptxstep::ptx {

struct ValueSource;

/// What to do with idioms that the ISA forbids, and that GPUs honour and libraries rely on.
enum class Strictness : std::uint8_t {
  Lenient,
  StrictOrder,  ///< Only the ISA's rules put accesses in order. Other idioms are still tolerated.
  Strict,
};

/// What is known of a launch before its first event.
struct CheckedLaunch {
  const KernelCode& code;
  const BufferMap& memory;
  Dim3 grid;
  Dim3 block;
  Dim3 cluster{};
  std::vector<DeclaredBuffer> buffers;
  std::vector<Extent> shared_variables;  ///< Size 0 means the rest of shared memory.
  /// The sorted addresses at which an array may begin inside a buffer.
  std::vector<DeviceAddress> landmarks;
  /// The buffers that are known to be both read and written.
  std::set<std::uint64_t> buffers_that_keep_reads;
  /// Whether something that gives no event may put a read in order before another thread's write.
  bool hides_order_of_reads = false;
  Strictness strictness = Strictness::Lenient;
  bool records_accesses = false;  ///< For comparing with launches that may run at the same time.
  /// If set, it gives the lanes of a load in which nothing uses that element of the vector.
  std::function<LaneMask(const WarpStep&, unsigned)> unused_lanes{};
  const ValueSource* values = nullptr;  ///< Null if the events say nothing of registers.
};

/// What all the checkers of one run share. It sees each event before they do.
struct Context {
  explicit Context(CheckedLaunch checked)
      : launch(std::move(checked)),
        extents(launch.memory, launch.buffers, launch.shared_variables),
        log(launch.code, launch.grid, launch.block) {}

  void on(const BlockStart& start) {
    // Findings are sorted by tick, and ticks are comparable only within one host thread.
    if (!log.is_empty()) {
      log.require_every_block();
    }
    extents.set_shared_end(start.shared.end);
    extents.set_tensor_memory(start.tensor_memory);
    blocks.on(start);
  }
  void on(const ThreadExit& exit) { blocks.on(exit); }
  void on(const MemoryAccess& /*access*/) { blamed_lanes = 0; }
  void on(const FaultyAccess& /*access*/) { blamed_lanes = 0; }

  const CheckedLaunch launch;
  Extents extents;
  FindingLog log;
  ResidentBlocks blocks;
  /// The lanes of the current access that an earlier checker has reported. Later checkers skip
  /// them, since anything else that is wrong there is only a consequence.
  LaneMask blamed_lanes = 0;
  bool has_been_lenient = false;  ///< Accesses were put in order by a rule that the ISA lacks.
};

}  // namespace ptxstep::ptx
