#include "ptx/exec/machine/warp_scheduler.hpp"

#include <algorithm>

#include "ptx/exec/machine/calls.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/resources.hpp"
#include "ptx/exec/machine/synchronization.hpp"

namespace ptxstep::ptx {
namespace {

bool is_ready(const Path& path) { return path.state == Path::State::Ready; }

bool goes_before(const Path& a, const Path& b) {
  if (is_ready(a) != is_ready(b) || a.has_yielded != b.has_yielded) {
    return is_ready(a) != is_ready(b) ? is_ready(a) : b.has_yielded;
  }
  return a.calls.size() != b.calls.size() ? a.calls.size() > b.calls.size() : a.pc < b.pc;
}

/// Moves the path that should run next to the front, and merges the paths that reconverge with it.
/// Returns the pc at which to choose again, because another path may be waiting there.
std::uint32_t choose_path(std::vector<Path>& paths) {
  if (paths.size() == 1) {
    paths[0].has_yielded = false;
    return UINT32_MAX;
  }
  if (const auto first = std::ranges::min_element(paths, goes_before); first != paths.begin()) {
    std::iter_swap(paths.begin(), first);
  }
  Path& chosen = paths[0];
  const bool all_have_yielded = chosen.has_yielded;
  chosen.has_yielded = false;
  std::uint32_t stop = UINT32_MAX;
  for (std::size_t i = paths.size(); i-- > 1;) {
    Path& other = paths[i];
    other.has_yielded = other.has_yielded && !all_have_yielded;
    if (!is_ready(other) || other.calls != chosen.calls) {
      continue;
    }
    if (other.pc == chosen.pc) {
      chosen.lanes |= other.lanes;
      std::swap(other, paths.back());
      paths.pop_back();
    } else if (!other.has_yielded) {
      stop = std::min(stop, other.pc);
    }
  }
  return stop;
}

/// Leaves only `lanes` in the front path. The others become a path of their own at `pc`.
Path& split_front(Warp& warp, LaneMask lanes, std::uint32_t pc) {
  if (const LaneMask others = warp.paths[0].lanes & ~lanes; others != 0) {
    Path rest{.lanes = others, .pc = pc, .calls = warp.paths[0].calls};
    warp.paths.push_back(std::move(rest));
    warp.paths[0].lanes = lanes;
  }
  return warp.paths[0];
}

/// Keeps in the front path the lanes whose first operand equals the first lane's. The other lanes
/// run the op again later.
Path& split_by_operand(const Op& op, Warp& warp) {
  const Path& path = warp.paths[0];
  const std::uint64_t value = warp.get_bits(op.slots[0], first_lane(path.lanes), op.widths[0]);
  LaneMask agreeing = 0;
  for (const unsigned lane : Lanes(path.lanes)) {
    agreeing |= warp.get_bits(op.slots[0], lane, op.widths[0]) == value ? 1U << lane : 0;
  }
  if (op.starts_instruction) {
    warp.block->tally->thread_instructions -=
        static_cast<std::uint64_t>(std::popcount(path.lanes & ~agreeing));
  }
  return split_front(warp, agreeing, path.pc);
}

void jump(Warp& warp, Path& path, std::uint32_t target) {
  warp.loops_left -= target <= path.pc ? 1 : 0;
  path.pc = target;
}

void jump_by_index(const Op& op, Warp& warp, Path& path) {
  const auto& table = warp.block->launch->kernel->jump_tables[op.target];
  const unsigned lane = first_lane(path.lanes);
  const auto index = warp.get<std::uint32_t>(op.slots[0], lane);
  if (index >= table.size()) {
    raise_fault({op, warp, lane}, FindingKind::Trap,
                fmt::format("branch to target {} of {}", index, table.size()));
  }
  jump(warp, path, table[index]);
}

/// Moves the lanes that leave a loop straight into a path that is already at the exit, to avoid
/// making a path for them. Returns false if it cannot.
bool leave_for_waiting_path(const Op& op, Warp& warp, LaneMask taking) {
  Path& front = warp.paths[0];
  const bool goes_back = op.target <= front.pc;
  const std::uint32_t later = goes_back ? front.pc + 1 : op.target;
  const LaneMask leaving = goes_back ? front.lanes & ~taking : taking;
  for (std::size_t i = 1; i < warp.paths.size() && leaving != front.lanes; ++i) {
    if (Path& other = warp.paths[i];
        other.pc == later && is_ready(other) && other.calls == front.calls) {
      other.lanes |= leaving;
      front.lanes &= ~leaving;
      jump(warp, front, goes_back ? op.target : front.pc + 1);
      return true;
    }
  }
  return false;
}

/// Carries out an op that may split the front path, or stop it.
void redirect(const Op& op, Warp& warp, LaneMask lanes) {
  if (op.flow == Flow::Branch && leave_for_waiting_path(op, warp, lanes)) {
    return;
  }
  Path& path = split_front(warp, lanes, warp.paths[0].pc + 1);
  switch (op.flow) {
    case Flow::Branch:
      jump(warp, path, op.target);
      break;
    case Flow::IndexedBranch:
      jump_by_index(op, warp, split_by_operand(op, warp));
      break;
    case Flow::Call:
      --warp.loops_left;
      enter_function(warp, split_by_operand(op, warp));
      if (Observer* observer = observer_of(warp)) {
        observer->enter_call(warp, warp.paths[0]);
      }
      break;
    case Flow::Return:
      if (Observer* observer = observer_of(warp)) {
        observer->leave_call(warp, path);
      }
      leave_function(warp, path);
      break;
    case Flow::Exit:
      warp.live &= ~lanes;
      warp.paths.erase(warp.paths.begin());
      if (warp.live == 0) {
        --warp.block->live_warps;
        release_resources_at_exit({op, warp, first_lane(lanes)});
      }
      if (warp.block->launch->kernel->uses_cluster_barrier) {
        release_cluster_barrier(*warp.block->cluster);
      }
      break;
    case Flow::ClusterWait:
      if ((lanes & warp.at_cluster_barrier) != 0) {
        path.state = Path::State::InClusterBarrier;
      } else {
        ++path.pc;
      }
      break;
    case Flow::ResourceWait:
      path.state = Path::State::AwaitingResource;
      break;
    default:
      path.state = op.flow == Flow::Barrier ? Path::State::AtBarrier : Path::State::AtCollective;
  }
}

/// The interpreter's inner loop. Runs the front path until it reaches `stop` or an op that needs
/// `redirect`. It is not inlined, so that it has the host's registers to itself.
[[gnu::noinline]] void run_front_path(Warp& warp, std::uint32_t stop) {
  const std::span<const Op> ops = warp.block->launch->kernel->ops;
  const Op* const end = ops.data() + std::min<std::size_t>(stop, ops.size());
  const LaneMask path_lanes = warp.paths[0].lanes;
  const Op* next = &ops[warp.paths[0].pc];
  std::uint64_t instructions = 0;
  Notes notes = 0;
  LaneMask redirected = 0;
  do {
    const Op& op = *next;
    if (op.plain_run != 0) {
      const Op* const end_of_run = std::min(next + op.plain_run, end);
      instructions += static_cast<std::uint64_t>(end_of_run - next);
      do {
        next->handler(*next, warp, path_lanes);
      } while (++next < end_of_run);
      continue;
    }
    const LaneMask lanes = path_lanes & (warp.predicate(op.guard) ^ op.guard_flip);
    instructions += op.starts_instruction ? 1 : 0;
    if (op.flow == Flow::Next && lanes != 0) {
      notes |= op.notes;
      op.handler(op, warp, lanes);
      ++next;
    } else if (op.flow == Flow::Branch && lanes == path_lanes && warp.loops_left > 1) {
      next = &ops[op.target];
      warp.loops_left -= next <= &op ? 1 : 0;
    } else if (lanes == 0 || (op.flow == Flow::Collective && try_collective(op, warp, lanes))) {
      ++next;
    } else {
      redirected = lanes;
      break;
    }
  } while (next < end);

  Tally& tally = *warp.block->tally;
  tally.thread_instructions += instructions * static_cast<std::uint64_t>(std::popcount(path_lanes));
  tally.notes |= notes;
  warp.slice_notes |= notes;
  warp.paths[0].pc = static_cast<std::uint32_t>(next - ops.data());
  if (redirected != 0) {
    redirect(*next, warp, redirected);
  }
}

/// Steps the front path through one control-flow op. Returns whether it goes on as it was.
bool step_through_control(const Op& op, Warp& warp) {
  Path& path = warp.paths[0];
  warp.block->tally->thread_instructions +=
      op.starts_instruction ? static_cast<unsigned>(std::popcount(path.lanes)) : 0;
  if (Observer* observer = observer_of(warp)) {
    observer->reach(op, warp, path.lanes);
  }
  const LaneMask lanes = path.lanes & (warp.predicate(op.guard) ^ op.guard_flip);
  if (lanes == 0 || (op.flow == Flow::Collective && try_collective(op, warp, lanes))) {
    ++path.pc;
  } else if (op.flow == Flow::Branch && lanes == path.lanes && warp.loops_left > 1) {
    jump(warp, path, op.target);
  } else {
    redirect(op, warp, lanes);
    return false;
  }
  return true;
}

/// Steps the front path through one instruction, or through its ops up to a control-flow op.
void step_through_instruction(const Op& first, Warp& warp) {
  Tally& tally = *warp.block->tally;
  const LaneMask lanes = warp.paths[0].lanes;
  tally.thread_instructions +=
      first.starts_instruction ? static_cast<unsigned>(std::popcount(lanes)) : 0;
  Notes notes = 0;
  const Op* end = &first;
  do {
    notes |= end++->notes;
  } while (!end->starts_instruction && end->flow == Flow::Next);
  if (notes != 0 && (lanes & (warp.predicate(first.guard) ^ first.guard_flip)) != 0) {
    tally.notes |= notes;
    warp.slice_notes |= notes;
  }
  const std::span<const Op> part(&first, end);
  Observer* const observer = observer_of(warp);
  observer != nullptr ? observer->execute(part, warp, lanes) : run_ops(part, warp, lanes);
  warp.paths[0].pc += static_cast<std::uint32_t>(part.size());
}

/// The inner loop of an observed or seeded launch. Returns false if the steps ran out.
bool walk_front_path(Warp& warp, std::uint32_t stop, std::uint64_t& steps_left) {
  const std::span<const Op> ops = warp.block->launch->kernel->ops;
  const std::size_t end = std::min<std::size_t>(stop, ops.size());
  Observer* const observer = observer_of(warp);
  Path& path = warp.paths[0];
  do {
    if (steps_left == 0) {
      return false;
    }
    const Op& op = ops[path.pc];
    if (op.flow != Flow::Next) {
      --steps_left;
      if (!step_through_control(op, warp)) {
        return true;
      }
      continue;
    }
    const std::span<const Op> ahead(&op, std::min<std::uint64_t>(end - path.pc, steps_left));
    if (const std::size_t count =
            observer != nullptr ? observer->execute_straight(ahead, warp, path.lanes) : 0) {
      steps_left -= count;
      path.pc += static_cast<std::uint32_t>(count);
      warp.block->tally->thread_instructions +=
          count * static_cast<unsigned>(std::popcount(path.lanes));
    } else {
      --steps_left;
      step_through_instruction(op, warp);
    }
  } while (path.pc < end);
  return true;
}

/// Picks a time slice's length. Short slices find bugs that need an unlucky switch between warps,
/// and long slices find bugs that need one warp to run far ahead.
std::uint64_t steps_for_slice(RandomSchedule* random) {
  return random != nullptr ? 1 + random->below(2ULL << random->below(12)) : UINT64_MAX;
}

void wake_waiting_paths(Warp& warp) {
  if (warp.paths.empty()) {
    release_barriers(*warp.block);
    return;
  }
  if (std::ranges::count(warp.paths, Path::State::AtCollective, &Path::state) != 0) {
    release_collectives(warp);
  }
  if (warp.paths.front().state == Path::State::AtBarrier) {
    arrive_at_barrier(warp);
  }
}

}  // namespace

SliceEnd run_slice(Warp& warp) {
  const LaunchState& launch = *warp.block->launch;
  std::uint64_t steps_left = steps_for_slice(launch.random);
  SliceEnd end = SliceEnd::Idle;
  while (std::ranges::any_of(warp.paths, is_ready)) {
    const std::uint32_t stop = choose_path(warp.paths);
    if (launch.observer == nullptr && launch.random == nullptr) {
      run_front_path(warp, stop);
    } else if (!walk_front_path(warp, stop, steps_left)) {
      return SliceEnd::Expired;
    }
    if (warp.loops_left == 0) {
      const bool is_polling = (warp.slice_notes & note_polls) != 0;
      warp.paths[0].has_yielded = is_polling;
      warp.loops_left = loops_per_slice;
      warp.slice_notes = 0;
      return is_polling ? SliceEnd::Polling : SliceEnd::Expired;
    }
    wake_waiting_paths(warp);
    end = SliceEnd::Blocked;
  }
  return end;
}

}  // namespace ptxstep::ptx
