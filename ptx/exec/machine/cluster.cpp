#include "ptx/exec/machine/cluster.hpp"

#include <algorithm>
#include <utility>

#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/waiters.hpp"
#include "ptx/exec/machine/warp_scheduler.hpp"

namespace ptxstep::ptx {
namespace {

std::uint32_t value_of(const SpecialSlot& special, const ThreadPlace& place) {
  return special.component != nullptr ? special.source->vector(place).*special.component
                                      : special.source->scalar(place);
}

/// Every other special register has the same value in all of a block's threads.
bool varies_by_thread(const SpecialSlot& special) {
  const std::string_view name = special.source->name;
  return name == "%tid" || name == "%warpid" || name.starts_with("%lane");
}

LaneMask lanes_of_warp(const Dim3& block_size, std::uint32_t index) {
  const std::uint64_t threads = block_size.volume() - std::uint64_t{index} * warp_size;
  return threads >= warp_size ? all_lanes : (1U << threads) - 1;
}

/// Writes the registers that are the same in every block: constants, and thread and lane indices.
void prepare_registers(Warp& warp, const LaunchState& launch) {
  warp.register_lines.resize(divide_up(launch.registers.size(), sizeof(RegisterLine)));
  std::ranges::copy(launch.registers, warp.at(0));
  for (const Slot base : launch.kernel->paired_shared_bases) {
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      warp.set(base, lane,
               in_paired_block(warp.get<std::uint64_t>(base, lane), warp.block->cluster_rank));
    }
  }
  ThreadPlace place = launch.place;
  for (const SpecialSlot& special : launch.kernel->special_slots) {
    for (unsigned lane = 0; lane < warp_size && varies_by_thread(special); ++lane) {
      place.thread = warp.index * warp_size + lane;
      warp.set(special.slot, lane, value_of(special, place));
    }
  }
}

void start_warp(Warp& warp, const LaunchState& launch) {
  const LoweredKernel& kernel = *launch.kernel;
  warp.live = lanes_of_warp(launch.place.block_size, warp.index);
  warp.paths.assign(1, Path{.lanes = warp.live});
  warp.at_cluster_barrier = 0;
  warp.loops_left = loops_per_slice;
  warp.slice_notes = 0;
  warp.clock = 0;
  warp.register_count = kernel.registers_at_entry;
  // Clear the registers, so that a result never depends on which block this warp ran before.
  for (const FrameRange& range : launch.variable_registers) {
    std::memset(warp.at(range.offset), 0, range.size);
  }
  if (launch.uses_stacks) {
    const std::uint32_t frame_size = kernel.functions.at(kernel.address).frame_size;
    for (const unsigned lane : Lanes(warp.live)) {
      warp.stacks[lane].assign(frame_size, std::byte{0});
      warp.saved_registers[lane].clear();
    }
  }
}

}  // namespace

Cluster::Cluster(const LaunchState& launch, Tally& tally) : launch_(launch) {
  state_.blocks.resize(launch.place.cluster_size.volume());
  for (std::uint32_t rank = 0; rank < state_.blocks.size(); ++rank) {
    BlockState& block = state_.blocks[rank];
    block.launch = &launch;
    block.tally = &tally;
    block.cluster = &state_;
    block.cluster_rank = rank;
    block.warps.resize(divide_up(launch.place.block_size.volume(), warp_size));
    for (std::uint32_t i = 0; i < block.warps.size(); ++i) {
      Warp& warp = block.warps[i];
      warp.block = &block;
      warp.index = i;
      prepare_registers(warp, launch);
      turns_.push_back(&warp);
    }
  }
}

void Cluster::start(std::uint64_t number, ByteRange cancellable) {
  number_ = number;
  state_.cancellable = cancellable;
  const Dim3 first = first_block_of(launch_.place, number);
  for (BlockState& block : state_.blocks) {
    const Dim3 within = position_in(launch_.place.cluster_size, block.cluster_rank);
    start_block(block, {first.x + within.x, first.y + within.y, first.z + within.z});
  }
}

void Cluster::start_block(BlockState& block, const Dim3& position) const {
  block.position = position;
  block.shared.assign(std::max(launch_.shared_end, launch_.tensor_memory().end), std::byte{0});
  block.resources = {};
  block.barriers = {};
  block.barriers_in_use = 0;
  block.live_warps = static_cast<std::uint32_t>(block.warps.size());
  for (Warp& warp : block.warps) {
    start_warp(warp, launch_);
  }
  ThreadPlace place = launch_.place;
  place.block = position;
  for (const SpecialSlot& special : launch_.kernel->special_slots) {
    if (!varies_by_thread(special)) {
      std::array<std::uint32_t, warp_size> values;
      values.fill(value_of(special, place));
      for (Warp& warp : block.warps) {
        write_unaligned(warp.at(special.slot), values);
      }
    }
  }
  if (launch_.observer != nullptr) {
    launch_.observer->start_block(block);
  }
}

bool Cluster::is_live() const {
  return std::ranges::any_of(state_.blocks,
                             [](const BlockState& block) { return block.live_warps != 0; });
}

Cluster::Round Cluster::run_round() {
  if (launch_.random != nullptr) {
    launch_.random->shuffle(turns_);
  }
  if (launch_.observer != nullptr) {
    launch_.observer->start_round(state_);
  }
  Round round;
  for (Warp* warp : turns_) {
    const SliceEnd end = run_slice(*warp);
    round.has_run = round.has_run || end != SliceEnd::Idle;
    round.is_polling = round.is_polling || end == SliceEnd::Polling;
  }
  return round;
}

Cluster::Status Cluster::run(StopSignal& stop) {
  // A cluster that polls and also writes is probably working, but must still yield in the end.
  constexpr int max_polling_rounds = 256;
  constexpr unsigned rounds_between_looks_at_the_clock = 16;
  state_.polling_rounds = 0;
  while (!stop.is_raised()) {
    const Round round = run_round();
    bool has_written = false;
    for (BlockState& block : state_.blocks) {
      has_written = std::exchange(block.changed_global_memory, false) || has_written;
    }
    has_progressed_ = has_progressed_ || has_written;
    if (++rounds_ % rounds_between_looks_at_the_clock == 0) {
      stop.check_time();
    }
    if (!is_live()) {
      return Status::Finished;
    }
    if (!round.has_run) {
      throw Fault(describe_deadlock(state_));
    }
    if (round.is_polling && (!has_written || ++state_.polling_rounds == max_polling_rounds)) {
      return Status::Stalled;
    }
    if (launch_.random != nullptr) {
      return Status::Preempted;
    }
  }
  return Status::Stopped;
}

bool Cluster::take_progress() { return std::exchange(has_progressed_, false); }

Digest Cluster::state_digest() const {
  DigestBuilder digest;
  for (const BlockState& block : state_.blocks) {
    digest.add(block.shared).add(std::as_bytes(std::span(block.barriers)));
    for (const Warp& warp : block.warps) {
      std::vector<std::uint64_t> places{warp.clock, warp.loops_left, warp.at_cluster_barrier};
      for (const Path& path : warp.paths) {
        places.insert(places.end(), {path.lanes, path.pc, static_cast<std::uint64_t>(path.state),
                                     path.has_yielded ? 1U : 0U, path.calls.size()});
      }
      digest.add(std::as_bytes(std::span(places)));
      digest.add(std::as_bytes(std::span(warp.register_lines)));
      for (const unsigned lane : Lanes(launch_.uses_stacks ? warp.live : 0)) {
        digest.add(warp.stacks[lane]);
      }
    }
  }
  return digest.finish();
}

}  // namespace ptxstep::ptx
