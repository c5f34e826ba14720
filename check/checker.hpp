#pragma once

#include <set>

#include "check/data_flow/data_flow.hpp"
#include "check/races/races.hpp"

namespace ptxstep::ptx {

/// Thrown when a buffer is first written after reads of it were dropped. The run must begin again.
struct ReadsWereNeeded : std::exception {
  explicit ReadsWereNeeded(std::uint64_t buffer) : address(buffer) {}
  std::uint64_t address;
};

struct ForcedTooLong : std::exception {};

/// Says how many faulty accesses a run goes on past: an overrun may be a loop that never ends.
class Tolerance {
 public:
  bool allows(const Fault& fault) {
    return fault.finding.kind != FindingKind::Trap && ++count_ <= 256 * kib;
  }

 private:
  std::uint64_t count_ = 0;
};

/// Hands each event of a launch to the checkers that need it.
class Checker final : public Observer {
 public:
  Checker(const LoweredKernel& kernel, const Rules& rules, const LaunchInput& launch,
          const std::vector<CheckedRegion>& regions, const std::vector<DeviceAddress>& landmarks,
          const std::set<std::uint64_t>& buffers_that_keep_reads);

  /// Looks at what the launch has left in memory.
  void check_outputs(const GlobalMemory& memory);
  /// Completes the findings.
  std::vector<FindingLog::Entry> finish(const std::set<ReadKey>& harmless);
  std::vector<ReadKey> only_branched_on() const { return unwritten_.only_branched_on(); }
  std::uint64_t ticks() const { return log_.tick; }
  /// Before the run. One that takes too long then throws ForcedTooLong.
  void force(const Forcing* forcing) { forcing_ = forcing; }
  std::vector<ByteRange> still_unwritten(DeviceAddress buffer) const;
  std::vector<Footprint> footprints() const { return bounds_.footprints(); }
  /// The first access that would have stopped the launch on a GPU.
  const std::optional<Moment>& first_fault() const { return first_fault_; }
  bool blocks_communicate() const { return blocks_communicate_; }

  /// Before the run. It then throws NeedsBlockOrder where that is not enough, as at a finding.
  void see_only_some_blocks() { log_.sees_every_block = false; }
  /// After `finish`: whether it found nothing, and nothing that other blocks could make a finding
  /// of, other than by their accesses to global memory.
  bool is_clean() const;
  /// The shadows of global memory, by address.
  const std::map<std::uint64_t, ShadowMemory>& buffers() const { return buffers_; }

  void start_block(BlockState& block) override;
  void execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) override;
  void reach(const Op& op, Warp& warp, LaneMask lanes) override;
  void enter_call(Warp& warp, const Path& path) override;
  void leave_call(Warp& warp, const Path& path) override;
  void access(const Accesses& accesses) override;
  bool tolerate(const Site& site, const Access& access, std::uint64_t address,
                const Fault& fault) override;
  void arrive_at_barrier(Warp& warp, std::uint32_t number) override;
  void release_barrier(BlockState& block, std::uint32_t number) override;
  void arrive(const Site& site, const void* barrier) override;
  void end_phase(const void* barrier) override { ordering_.end_phase(barrier); }
  void depart(const Site& site, const void* barrier) override;
  void copy(const Site& site, const std::byte* to, const std::byte* from,
            std::size_t size) override;
  void commit_group(const Site& site, Asynchrony kind) override;
  void wait_for_groups(const Site& site, Asynchrony kind, std::uint32_t max_pending) override;
  void signal_when_done(const Site& site, Asynchrony kind, const void* barrier) override;
  std::string describe_polling(const Site& site, Finding* hang) override;

 private:
  /// For any instruction, once `execution_` has begun. Out of line, to keep the usual ones quick.
  [[gnu::noinline]] void execute_in_full(LaneMask reached);
  ShadowMemory& shadow_for(const MappedRegion& region);
  /// The same, remembered for each instruction.
  ShadowMemory& shadow_for(const MappedRegion& region, const Op& op);
  void order_strong_accesses(const Accesses& accesses, bool is_before_check);
  bool has_exited(const ShadowAccess& access) const;

  const Rules& rules_;
  Extents extents_;
  FindingLog log_;
  Ordering ordering_;
  Bounds bounds_;
  UnwrittenReads unwritten_;
  NonFiniteOrigins non_finite_;
  Races races_;
  BarrierUse barrier_use_;
  DataFlow flow_;

  const Forcing* forcing_ = nullptr;
  Execution execution_;
  std::deque<BlockShadow> blocks_;
  std::map<std::uint64_t, ShadowMemory> buffers_;  ///< By address.
  std::array<std::pair<std::uint64_t, ShadowMemory*>, 64> recent_buffers_{};
  Tolerance tolerance_;
  std::optional<Moment> first_fault_;
  bool blocks_communicate_ = false;
};

}  // namespace ptxstep::ptx
