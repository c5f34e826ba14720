#include "check/machine/log_check.hpp"

#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "check/barriers/barrier_checker.hpp"
#include "check/machine/logged_event.hpp"
#include "check/races/race_checker.hpp"

namespace ptxstep::ptx {
namespace {

using patch::EventKind;
using LogCheckers = CheckerSet<BarrierChecker, RaceChecker, UnwrittenShared>;

/// Holds the values that the log has stored so far, which is all that the checkers compare.
class LoggedMemory final : public BufferMap {
 public:
  explicit LoggedMemory(const std::vector<LoggedBuffer>& buffers)
      : buffers_(buffers), contents_(buffers.size()) {}

  std::optional<BufferView> find(std::uint64_t address) const override {
    const auto after = std::ranges::upper_bound(
        buffers_, address, {}, [](const LoggedBuffer& each) { return each.declared.address; });
    if (after == buffers_.begin() || address - after[-1].declared.address >= after[-1].size) {
      return std::nullopt;
    }
    const LoggedBuffer& buffer = after[-1];
    // Pages that are never touched take no memory.
    Contents& contents = contents_[&buffer - buffers_.data()];
    if (!contents.bytes) {
      contents.bytes.reset(static_cast<std::byte*>(std::calloc(buffer.size + 32, 1)));
    }
    if (!contents.bytes) {
      throw std::bad_alloc();
    }
    return BufferView{buffer.name, buffer.declared.address, buffer.size, contents.bytes.get()};
  }

 private:
  struct Contents {
    std::unique_ptr<std::byte, decltype(&std::free)> bytes{nullptr, &std::free};
  };

  const std::vector<LoggedBuffer>& buffers_;
  mutable std::vector<Contents> contents_;
};

struct PlacedEvent : LoggedEvent {
  WarpStep step;
};

/// The log has arrivals, and no releases. A barrier has released its lanes once its count is
/// reached, or else once one of them does anything more.
struct LoggedBlock {
  struct Barrier {
    std::array<LaneMask, 32> arrived{};
    std::uint32_t waiting_warps = 0;
    std::uint32_t threads = 0;
    bool is_short = false;  ///< Its count asks for more threads than have been logged.
    std::uint64_t released_at = 0;
  };

  std::uint32_t resident = 0;
  Bytes shared;
  std::array<Barrier, 16> barriers;
  std::array<LaneMask, 32> at_barriers{};
  std::array<WarpStep, 32> last_steps{};
  /// For each warp, the `__syncwarp`s that lanes have come to, by their masks.
  std::array<std::map<LaneMask, WarpStep>, 32> warp_syncs;
};

class LogReader {
 public:
  LogReader(const LoggedLaunch& launch, const LoggedMemory& memory, LogCheckers& checkers)
      : launch_(launch),
        code_(launch.code.machine_code()),
        has_fence_(code_.has_fence()),
        has_unseen_arrivals_(!code_.arrivals().empty()),
        memory_(memory),
        checkers_(checkers) {}

  void read(std::span<const std::uint32_t> log) {
    if (has_fence_) {
      find_shared_flags(log);
    }
    PlacedEvent event;
    while (!log.empty()) {
      log = log.subspan(read_event(log, launch_.grid, launch_.block, event));
      LoggedBlock& block = block_of(event.block);
      event.step = {++tick_,    event.block, block.resident,
                    event.warp, event.lanes, launch_.code.pc_at(event.pc)};
      end_waits(block, event.step);
      if (has_unseen_arrivals_) {
        infer_arrivals(block, event.step);
      }
      event.step.tick = ++tick_;
      dispatch(block, event);
    }
  }

  const std::vector<patch::Site>& underruns() const { return underruns_; }

 private:
  /// Machine code does not mark a volatile access to shared memory. A word that is stored
  /// just after a fence is taken for a flag.
  void find_shared_flags(std::span<const std::uint32_t> log) {
    for (LoggedEvent event; !log.empty();) {
      log = log.subspan(read_event(log, launch_.grid, launch_.block, event));
      if (event.kind == EventKind::SharedAccess && patch::value_words_of(event) != 0 &&
          code_.follows_fence(launch_.code.pc_at(event.pc))) {
        for (const unsigned lane : Lanes(event.lanes)) {
          shared_flags_.insert(event.addresses[lane]);
        }
      }
    }
  }

  LoggedBlock& block_of(std::uint32_t number) {
    const auto [found, is_new] = blocks_.try_emplace(number);
    LoggedBlock& block = found->second;
    if (!is_new) {
      return block;
    }
    if (free_residents_.empty()) {
      free_residents_.push_back(resident_count_++);
    }
    block.resident = free_residents_.back();
    free_residents_.pop_back();
    checkers_.on(BlockStart{
        .block = number,
        .resident = block.resident,
        .threads = static_cast<std::uint32_t>(launch_.block.volume()),
        .shared = launch_.shared,
        .own_barriers = {{{barrier_id(block, 0), barrier_id(block, patch::cluster_barrier) + 1}}}});
    return block;
  }

  static PhasedBarrierId barrier_id(const LoggedBlock& block, std::uint32_t address) {
    return std::uint64_t{block.resident} << 32U | address;
  }

  void end_waits(LoggedBlock& block, const WarpStep& step) {
    std::erase_if(block.warp_syncs[step.warp], [&](const auto& entry) {
      const bool has_ended = (entry.second.lanes & step.lanes) != 0;
      if (has_ended) {
        WarpStep sync = entry.second;
        sync.tick = ++tick_;
        checkers_.on(WarpSync{sync});
      }
      return has_ended;
    });
    for (std::uint32_t number = 0; (block.at_barriers[step.warp] & step.lanes) != 0; ++number) {
      const LoggedBlock::Barrier& barrier = block.barriers.at(number);
      if ((barrier.waiting_warps >> step.warp & 1U) != 0 &&
          (barrier.arrived[step.warp] & step.lanes) != 0) {
        release(block, number);
      }
    }
  }

  void arrive_unseen(LoggedBlock& block, WarpStep step, std::uint32_t number) {
    step.tick = ++tick_;
    block.barriers.at(number).arrived[step.warp] = all_lanes;
    checkers_.get<RaceChecker>().on(BarrierArrival{step, number});
  }

  /// Patches do not see `bar.arrive`, but a warp cannot go round one in straight-line code.
  void infer_arrivals(LoggedBlock& block, const WarpStep& step) {
    const WarpStep last = std::exchange(block.last_steps[step.warp], step);
    const LaneMask live = checkers_.context().blocks[block.resident].live[step.warp];
    if (last.lanes != live || step.lanes != live) {
      return;
    }
    for (const std::uint32_t number : code_.arrivals_between(last.pc, step.pc)) {
      // A release since then has taken the arrival for granted.
      if (block.barriers.at(number).released_at < last.tick) {
        arrive_unseen(block, step, number);
      }
    }
  }

  void release(LoggedBlock& block, std::uint32_t number) {
    // Any warp may have made the arrivals that are missing, as late as now.
    const std::size_t warps = checkers_.context().blocks[block.resident].live.size();
    for (std::uint32_t warp = 0; has_unseen_arrivals_ && warp < warps; ++warp) {
      if (const LoggedBlock::Barrier& barrier = block.barriers.at(number);
          barrier.is_short && barrier.arrived[warp] == 0) {
        WarpStep step = block.last_steps[warp];
        if (step.lanes != 0) {
          arrive_unseen(block, step, number);
        }
      }
    }
    const LoggedBlock::Barrier barrier =
        std::exchange(block.barriers.at(number), {.released_at = ++tick_});
    for (const unsigned warp : Lanes(barrier.waiting_warps)) {
      block.at_barriers[warp] &= ~barrier.arrived[warp];
    }
    checkers_.on(
        BarrierRelease{block.resident, number, barrier.waiting_warps, barrier.threads != 0});
  }

  void on_barrier(LoggedBlock& block, const PlacedEvent& event) {
    const WarpStep& step = event.step;
    LoggedBlock::Barrier& barrier = block.barriers.at(event.a);
    // Patches give the block's size for a barrier that has no count, on some GPUs.
    barrier.threads = event.b >= launch_.block.volume() ? 0 : event.b;
    barrier.arrived[step.warp] |= step.lanes;
    barrier.waiting_warps |= 1U << step.warp;
    block.at_barriers[step.warp] |= step.lanes;
    checkers_.on(BarrierArrival{step, event.a, barrier.threads, event.c == 0});
    const std::vector<LaneMask>& live = checkers_.context().blocks[block.resident].live;
    std::uint32_t arrived = 0;
    for (std::size_t warp = 0; event.b != 0 && warp < live.size(); ++warp) {
      const bool is_whole =
          barrier.arrived[warp] != 0 && (live[warp] & ~barrier.arrived[warp]) == 0;
      arrived += is_whole ? warp_size : 0;
    }
    barrier.is_short = arrived < event.b;
    if (event.b != 0 && !barrier.is_short) {
      release(block, event.a);
    }
  }

  void on_warp_sync(LoggedBlock& block, const PlacedEvent& event) {
    CollectiveArrival arrival{event.step};
    arrival.masks.fill(event.a);
    checkers_.on(arrival);
    block.warp_syncs[event.warp].try_emplace(event.a, event.step).first->second.lanes |=
        event.lanes;
  }

  void on_exit(const LoggedBlock& block, const PlacedEvent& event) {
    checkers_.on(ThreadExit{event.step});
    if (checkers_.context().blocks[block.resident].live_warps() == 0) {
      free_residents_.push_back(block.resident);
      blocks_.erase(event.block);
    }
  }

  void dispatch(LoggedBlock& block, const PlacedEvent& event) {
    const WarpStep& step = event.step;
    const PhasedBarrierId barrier = barrier_id(block, event.b);
    switch (event.kind) {
      case EventKind::SharedAccess:
      case EventKind::GlobalAccess:
        on_access(block, event);
        break;
      case EventKind::GlobalStep:
        checkers_.get<BarrierChecker>().on(
            MemoryAccess{.step = step, .access = {.space = Space::Global}});
        break;
      case EventKind::MatrixStore:
        on_copy(block, event, Asynchrony::None);
        break;
      case EventKind::CopyToShared:
        on_copy(block, event, Asynchrony::Copy);
        break;
      case EventKind::BulkCopyToShared:
        // In a cluster it may be meant for another block.
        if (!launch_.has_clusters) {
          on_copy(block, event, Asynchrony::Signalled);
          checkers_.on(AsyncSignal{step, Asynchrony::Signalled, barrier});
        }
        break;
      case EventKind::CopyCommit:
        checkers_.on(AsyncCommit{step, Asynchrony::Copy});
        break;
      case EventKind::CopyWait:
        checkers_.on(AsyncWait{step, Asynchrony::Copy, event.a});
        break;
      case EventKind::CopySignal:
        checkers_.on(AsyncSignal{step, Asynchrony::Copy, barrier});
        break;
      case EventKind::Barrier:
        on_barrier(block, event);
        break;
      case EventKind::WarpSync:
        on_warp_sync(block, event);
        break;
      case EventKind::PhaseArrival:
        checkers_.on(PhaseArrival{step, barrier});
        break;
      case EventKind::PhaseWait:
        // A phase's end is not seen, so a wait is taken to follow every arrival so far.
        checkers_.on(PhaseEnd{barrier});
        checkers_.on(PhaseWait{step, barrier});
        break;
      case EventKind::Exit:
        on_exit(block, event);
        break;
    }
  }

  /// A write of values that are not known.
  void on_copy(LoggedBlock& block, const PlacedEvent& event, Asynchrony asynchrony) {
    MemoryAccess access{.step = event.step,
                        .access = {AccessKind::Store, Space::Shared, 16, asynchrony},
                        .elements = static_cast<std::uint8_t>(std::min(event.a, 16U) / 4),
                        .length = event.a};
    send(block, event, access, 0);
  }

  void on_access(LoggedBlock& block, const PlacedEvent& event) {
    const bool is_global = event.kind == EventKind::GlobalAccess;
    const auto kind = static_cast<AccessKind>(std::min(event.b, 2U));
    const bool is_atomic = kind == AccessKind::Atomic;
    const bool is_flag =
        !is_global && shared_flags_.contains(event.addresses[first_lane(event.lanes)]);
    MemoryAccess access{
        .step = event.step,
        .access = {kind, is_global ? Space::Global : Space::Shared, event.a},
        .semantics = {
            .is_strong = is_atomic || is_flag || (is_global && code_.is_strong(event.step.pc)),
            .swaps = is_atomic && code_.is_compare_and_swap(event.step.pc)}};
    // Fences are not seen, so any atomic or flag may have had one before it.
    if ((is_atomic || is_flag) && has_fence_) {
      checkers_.on(Fence{event.step, MemoryScope::Cta});
      access.step.tick = ++tick_;
    }
    // A load may have been widened over bytes that are not used.
    for (std::uint64_t used = event.c; used != 0;) {
      const int first = std::countr_zero(used);
      access.length = static_cast<std::uint64_t>(std::countr_one(used >> first));
      access.elements = static_cast<std::uint8_t>(divide_up(access.length, 4));
      used &= used + (std::uint64_t{1} << first);
      send(block, event, access, static_cast<std::uint64_t>(first));
    }
  }

  /// The system keeps the memory before a block's own, and uses only the lower half of that.
  void find_underruns(const PlacedEvent& event, const MemoryAccess& access, std::uint64_t shift) {
    for (const unsigned lane : Lanes(event.lanes)) {
      const std::uint64_t address = event.addresses[lane] + shift;
      if (address >= launch_.shared.begin / 2 && address < launch_.shared.begin &&
          std::ranges::count(underruns_, event.pc, &patch::Site::pc) == 0) {
        underruns_.push_back({.pc = event.pc,
                              .offence = patch::Offence::Outside,
                              .space = patch::Space::Shared,
                              .direction = static_cast<patch::Direction>(access.access.kind),
                              .size = static_cast<std::uint32_t>(access.length),
                              .block = event.block,
                              .thread = event.step.thread(lane),
                              .address = address});
      }
    }
  }

  /// Sends one event for the lanes in each buffer. Lanes in none have been reported already.
  void send(LoggedBlock& block, const PlacedEvent& event, MemoryAccess& access,
            std::uint64_t shift) {
    access.owner = block.resident;
    if (access.is_shared()) {
      find_underruns(event, access, shift);
    }
    for (LaneMask left = event.lanes; left != 0;) {
      const std::uint64_t address = event.addresses[first_lane(left)] + shift;
      std::optional<BufferView> buffer;
      if (access.is_shared()) {
        block.shared.resize(launch_.shared.end);
        buffer = {.size = block.shared.size(), .contents = block.shared.data()};
      } else {
        buffer = memory_.find(address);
      }
      access.step.lanes = 0;
      access.range = {};
      access.buffer = buffer ? buffer->address : 0;
      access.first_offset = address - access.buffer;
      for (const unsigned lane : Lanes(buffer ? left : 0)) {
        const std::uint64_t offset = event.addresses[lane] + shift - access.buffer;
        const auto distance = static_cast<std::int64_t>(offset - access.first_offset);
        if (fits_within(offset, access.length, buffer->size) &&
            std::in_range<std::int32_t>(distance)) {
          access.step.lanes |= 1U << lane;
          access.distances[lane] = static_cast<std::int32_t>(distance);
          access.range.cover(offset, offset + access.length);
        }
      }
      left &= ~access.step.lanes & (left - 1);
      if (buffer && access.step.lanes != 0) {
        access.contents = const_cast<std::byte*>(buffer->contents);
        send_with_values(event, access);
      }
    }
  }

  void send_with_values(const PlacedEvent& event, MemoryAccess& access) {
    static constexpr std::array<Slot, max_logged_value_words> slots{0,   128, 256, 384,
                                                                    512, 640, 768, 896};
    const std::size_t words = patch::value_words_of(event);
    access.stored = {
        RegisterFile(const_cast<std::byte*>(std::as_bytes(std::span(event.values)).data())),
        std::span(slots).first(words), std::min(event.a, 4U)};
    checkers_.on(access);
    for (const unsigned lane : Lanes(words != 0 ? access.step.lanes : 0)) {
      for (std::size_t at = 0; at < access.length; at += 4) {
        std::memcpy(access.contents + access.offset(lane) + at, &event.values.at(at / 4)[lane],
                    std::min<std::size_t>(access.length - at, 4));
      }
    }
    checkers_.on(InstructionEnd{});
  }

  const LoggedLaunch& launch_;
  const MachineCode& code_;
  bool has_fence_;
  bool has_unseen_arrivals_;
  const LoggedMemory& memory_;
  LogCheckers& checkers_;
  std::uint64_t tick_ = 0;
  std::unordered_set<std::uint64_t> shared_flags_;
  std::unordered_map<std::uint32_t, LoggedBlock> blocks_;
  std::vector<std::uint32_t> free_residents_;
  std::uint32_t resident_count_ = 0;
  std::vector<patch::Site> underruns_;
};

}  // namespace

LogVerdict check_log(const LoggedLaunch& launch, std::span<const std::uint32_t> log) {
  const LoggedMemory memory(launch.buffers);
  CheckedLaunch checked{
      .code = launch.code,
      .memory = memory,
      .grid = launch.grid,
      .block = launch.block,
      .shared_variables = {{"shared memory", Space::Shared, launch.shared.begin}}};
  // A wait for a warpgroup's products orders its reads, and patches do not see that.
  checked.hides_order_of_reads = launch.code.machine_code().has_asynchronous_products();
  for (const LoggedBuffer& buffer : launch.buffers) {
    checked.buffers.push_back(buffer.declared);
    checked.buffers_that_keep_reads.insert(buffer.declared.address);
  }
  const auto checkers = std::make_unique<LogCheckers>(std::move(checked));
  LogReader reader(launch, memory, *checkers);
  reader.read(log);
  LogVerdict verdict{.unwritten_reads = checkers->get<UnwrittenShared>().suspects(),
                     .underruns = reader.underruns()};
  for (const FindingLog::Entry& entry : checkers->context().log.entries()) {
    verdict.findings.push_back(entry.finding);
  }
  return verdict;
}

}  // namespace ptxstep::ptx
