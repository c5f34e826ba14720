#include "ptx/exec/machine/block.hpp"

#include <algorithm>
#include <utility>

#include "ptx/exec/machine/synchronization.hpp"
#include "ptx/exec/machine/warp_scheduler.hpp"

namespace ptxstep::ptx {

Block::Block(const LaunchState& launch, Tally& tally) {
  state_.launch = &launch;
  state_.tally = &tally;
  state_.warps.resize(divide_up(launch.place.block_size.volume(), warp_size));
  for (std::uint32_t i = 0; i < state_.warps.size(); ++i) {
    Warp& warp = state_.warps[i];
    warp.block = &state_;
    warp.index = i;
    warp.register_lines.resize(divide_up(launch.registers.size(), sizeof(RegisterLine)));
  }
}

void Block::start(std::uint64_t number) {
  number_ = number;
  state_.position = position_in(state_.launch->place.grid_size, number);
  state_.shared.assign(state_.launch->shared_end, std::byte{0});
  state_.barriers = {};
  for (Warp& warp : state_.warps) {
    start_warp(warp);
  }
}

void Block::start_warp(Warp& warp) const {
  const LaunchState& launch = *state_.launch;
  const LoweredKernel& kernel = *launch.kernel;
  const std::uint32_t first_thread = warp.index * warp_size;
  const std::uint64_t threads = launch.place.block_size.volume() - first_thread;
  warp.live = threads >= warp_size ? all_lanes : (1U << threads) - 1;
  warp.paths.assign(1, Path{.lanes = warp.live});
  warp.loops_left = loops_per_slice;
  warp.slice_notes = 0;
  warp.clock = 0;
  std::ranges::copy(launch.registers, warp.at(0));

  const std::uint32_t frame_size = kernel.functions.at(kernel.address).frame_size;
  ThreadPlace place = launch.place;
  place.block = state_.position;
  for (const unsigned lane : Lanes(warp.live)) {
    warp.stacks[lane].assign(frame_size, std::byte{0});
    warp.saved_registers[lane].clear();
    place.thread = first_thread + lane;
    for (const auto& [slot, source, component] : kernel.special_slots) {
      warp.set(slot, lane,
               component != nullptr ? source->vector(place).*component : source->scalar(place));
    }
  }
}

Block::Status Block::run(const StopSignal& stop) {
  // A block that polls and writes too is probably at work, but must not hold the host for ever.
  constexpr int most_polling_rounds = 256;
  int polling_rounds = 0;
  while (!stop.is_raised()) {
    bool has_run = false;
    bool is_polling = false;
    bool is_live = false;
    for (Warp& warp : state_.warps) {
      const SliceEnd end = run_slice(warp);
      has_run = has_run || end != SliceEnd::Idle;
      is_polling = is_polling || end == SliceEnd::Polling;
      is_live = is_live || warp.live != 0;
    }
    if (!is_live) {
      return Status::Finished;
    }
    if (!has_run) {
      throw Fault(describe_deadlock(state_));
    }
    if (is_polling && (!std::exchange(state_.changed_global_memory, false) ||
                       ++polling_rounds == most_polling_rounds)) {
      return Status::Stalled;
    }
  }
  return Status::Stopped;
}

Finding Block::describe_hang() {
  std::optional<Finding> waiting;
  for (Warp& warp : state_.warps) {
    for (const Path& path : warp.paths) {
      const Site site{state_.launch->kernel->ops[path.pc], warp, first_lane(path.lanes)};
      if (path.state == Path::State::Ready) {
        return finding_at(site, FindingKind::Hang, {});
      }
      if (!waiting) {
        waiting = finding_at(site, FindingKind::Hang, {});
      }
    }
  }
  return waiting.value();
}

}  // namespace ptxstep::ptx
