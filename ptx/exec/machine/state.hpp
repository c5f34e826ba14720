#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "base/finding.hpp"
#include "base/texture.hpp"
#include "ptx/events/tensor_memory.hpp"
#include "ptx/exec/machine/random_schedule.hpp"
#include "ptx/exec/memory/memory.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"

// All the state of a running launch, as plain data.

namespace ptxstep::ptx {

class Observer;
struct RecentAccess;

/// What every block of a launch shares. Only global memory changes.
struct LaunchState {
  const LoweredKernel* kernel = nullptr;
  GlobalMemory* memory = nullptr;
  Observer* observer = nullptr;
  RandomSchedule* random = nullptr;  ///< Only under a seeded schedule.
  ThreadPlace place;                 ///< Its block and thread are not set.
  mutable Bytes parameters;          ///< Mutable to give plain pointers. Stores to it are refused.
  Bytes registers;  ///< The initial register file, with variables' addresses filled in.
  std::vector<FrameRange>
      variable_registers;  ///< The parts of `registers` to clear for each block.
  std::vector<Texture> textures;
  bool uses_stacks = false;
  std::uint64_t shared_begin = 0;
  std::uint64_t shared_end = 0;

  /// Where tensor memory lies in BlockState::shared. No shared address reaches it.
  ByteRange tensor_memory() const {
    const std::uint64_t begin = align_up(shared_end + 1, 4 * kib);
    return kernel->uses_tensor_memory ? ByteRange{begin, begin + tensor_memory_bytes} : ByteRange{};
  }
};

/// The counts, output and caches of one host thread.
struct Tally {
  std::uint64_t thread_instructions = 0;
  Notes notes = 0;
  std::string printed;
  /// For each kind of unordered atomic, the range of host addresses that it has updated.
  std::map<std::uint32_t, ByteRange> unordered_updates;
  std::array<std::shared_ptr<RecentAccess>, 1024> recent_accesses;  ///< By instruction.
  /// Dummy memory for the faulting accesses that an observer tolerates.
  std::array<std::deque<Bytes>, 2> scratch;

  /// Returns dummy memory. Earlier pointers stay valid, because one instruction may hold many.
  std::byte* nowhere(bool for_writing, std::size_t length) {
    std::deque<Bytes>& pieces = scratch[for_writing ? 1 : 0];
    if (pieces.empty() || pieces.back().size() < length) {
      pieces.emplace_back(2 * length);
    }
    return pieces.back().data();
  }
};

/// Converged lanes of a warp: they are at the same op and have the same call stack.
struct Path {
  enum class State : std::uint8_t {
    Ready,
    AtCollective,  ///< Waiting for the other lanes of its mask.
    AtBarrier,     ///< Waiting for the rest of its warp.
    InBarrier,     ///< Waiting for other warps.
    InClusterBarrier,
    AwaitingResource,
  };

  struct Call {
    std::uint32_t op = 0;
    const LoweredFunction* callee = nullptr;
    std::uint32_t stack_size = 0;  ///< The stack's size before the call.
    bool is_recursive = false;

    friend bool operator==(const Call&, const Call&) = default;
  };

  LaneMask lanes = 0;
  std::uint32_t pc = 0;
  State state = State::Ready;
  bool has_yielded = false;  ///< The path seems to be polling, so the warp's other paths go first.
  std::vector<Call> calls;
};

struct BlockState;
struct ClusterState;

/// A register file's unit of allocation, aligned for vector instructions.
struct alignas(64) RegisterLine {
  std::array<std::byte, 64> bytes;
};

struct Warp {
  BlockState* block = nullptr;
  std::uint32_t index = 0;
  LaneMask live = 0;
  LaneMask at_cluster_barrier = 0;  ///< The lanes that have arrived in the current phase.
  std::vector<RegisterLine> register_lines;
  std::vector<Path> paths;
  std::array<Bytes, warp_size> stacks;  ///< Local memory. Each ends where its top frame does.
  std::array<std::vector<std::uint64_t>, warp_size> saved_registers;

  std::array<std::uint64_t, warp_size> offers{};  ///< Each lane's value in its collective.
  std::array<LaneMask, warp_size> members{};      ///< Each lane's mask in its collective.
  LaneMask participants = 0;                      ///< The lanes of the collectives being completed.

  std::uint32_t loops_left = 0;  ///< Backward branches and calls until its time slice ends.
  Notes slice_notes = 0;
  std::uint64_t clock = 0;
  std::uint32_t register_count = 0;  ///< For each thread, as setmaxnreg has left it.

  RegisterFile registers() {
    return RegisterFile(reinterpret_cast<std::byte*>(register_lines.data()));
  }

  std::byte* at(Slot slot) { return registers().at(slot); }
  LaneMask predicate(Slot slot) { return registers().predicate(slot); }
  void set_predicate(Slot slot, LaneMask lanes, LaneMask values) {
    registers().set_predicate(slot, lanes, values);
  }
  template <typename T>
  T get(Slot slot, std::size_t lane) {
    return registers().get<T>(slot, lane);
  }
  template <typename T>
  void set(Slot slot, std::size_t lane, T value) {
    registers().set(slot, lane, value);
  }
  std::uint64_t get_bits(Slot slot, std::size_t lane, std::uint32_t width) {
    return registers().get_bits(slot, lane, width);
  }
  void set_bits(Slot slot, std::size_t lane, std::uint32_t width, std::uint64_t bits) {
    registers().set_bits(slot, lane, width, bits);
  }
};

/// The named barriers are followed by one internal barrier for each warpgroup. An observer sees an
/// internal barrier only through arrive, end_phase and depart, by its address.
constexpr std::uint32_t named_barrier_count = 16;

struct Barrier {
  std::uint32_t arrived_warps = 0;
  std::uint32_t expected_warps = 0;  ///< Zero means every warp that has not exited.
  std::uint32_t waiting_warps = 0;   ///< One bit each.
  std::uint32_t true_votes = 0;
  std::uint32_t false_votes = 0;
};

/// A multiprocessor has four partitions, and each warp of a warpgroup is in another.
constexpr std::uint32_t partition_count = 4;

struct BlockResources {
  /// The registers that warps have given up in each partition, for each lane.
  std::array<std::uint32_t, partition_count> spare_registers{};
  std::uint32_t allocated_columns = 0;  ///< A bit for each 32 columns of tensor memory.
  bool may_allocate = true;
};

struct BlockState {
  const LaunchState* launch = nullptr;
  Tally* tally = nullptr;
  ClusterState* cluster = nullptr;
  Dim3 position;
  std::uint32_t cluster_rank = 0;
  Bytes shared;  ///< Indexed by shared address.
  std::vector<Warp> warps;
  std::uint32_t live_warps = 0;
  std::array<Barrier, named_barrier_count + 8> barriers;
  BlockResources resources;
  std::uint32_t barriers_in_use = 0;   ///< One bit each.
  void* observed = nullptr;            ///< For the observer's private data.
  bool changed_global_memory = false;  ///< In this round. A polling block that has not is waiting.
};

struct ClusterState {
  std::vector<BlockState> blocks;  ///< By rank.
  int polling_rounds = 0;          ///< Counted since the cluster's current turn began.
  ByteRange cancellable;  ///< The numbers of the clusters whose launch this one may yet cancel.
};

/// The rank of the block whose shared memory an address of `block`'s lies in.
inline std::uint32_t rank_holding(const BlockState& block, std::uint64_t shared_address) {
  const auto address = static_cast<std::uint32_t>(shared_address);
  return address == shared_offset_of(address) ? block.cluster_rank
                                              : static_cast<std::uint32_t>(rank_named_by(address));
}

}  // namespace ptxstep::ptx
