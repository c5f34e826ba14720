#pragma once

#include <deque>

#include "check/checkers.hpp"
#include "check/cpu/ptx_code.hpp"
#include "check/cpu/volatile_reads.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {

struct ForcedTooLong : std::exception {};

/// Limits how many faulty accesses a run continues past, since an overrun may be an endless loop.
class Tolerance {
 public:
  bool allows(const Fault& fault) {
    return fault.finding.kind != FindingKind::Trap && ++count_ <= 256 * kib;
  }

 private:
  std::uint64_t count_ = 0;
};

std::uint32_t block_number(const BlockState& block);

/// The executor's memory, as the checkers see it.
class CpuBuffers final : public BufferMap {
 public:
  explicit CpuBuffers(const GlobalMemory& memory) : memory_(memory) {}
  std::optional<BufferView> find(std::uint64_t address) const override;

 private:
  const GlobalMemory& memory_;
};

struct CheckJob;

/// Turns what the executor does on one host thread into events, and gives them to its checkers.
class EventSource final : public Observer {
 public:
  /// A forced run that takes too long throws ForcedTooLong.
  EventSource(const CheckJob& job, const GlobalMemory& memory, const Forcing* forcing = nullptr);

  Checkers& checkers() { return checkers_; }
  std::uint64_t ticks() const { return tick_; }

  void start_block(BlockState& block) override;
  void execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) override;
  std::size_t execute_straight(std::span<const Op> ahead, Warp& warp, LaneMask lanes) override;
  void reach(const Op& op, Warp& warp, LaneMask lanes) override;
  void enter_call(Warp& warp, const Path& path) override;
  void leave_call(Warp& warp, const Path& path) override;
  void access(const Accesses& accesses) override;
  bool tolerate(const Site& site, const Access& access, std::uint64_t address,
                const Fault& fault) override;
  void arrive_at_barrier(Warp& warp, std::uint32_t number) override;
  void release_barrier(BlockState& block, std::uint32_t number) override;
  void arrive(const Site& site, const void* barrier) override;
  void end_phase(const void* barrier) override;
  void wait_for_phase(const Site& site, const void* barrier) override;
  void copy(const Site& site, const std::byte* to, const std::byte* from,
            std::size_t size) override;
  void commit_group(const Site& site, Asynchrony kind) override;
  void wait_for_groups(const Site& site, Asynchrony kind, std::uint32_t max_pending) override;
  void signal_when_done(const Site& site, Asynchrony kind, const void* barrier) override;
  void request_registers(const Site& site, std::uint32_t count) override;
  std::string describe_polling(const Site& site, Finding* hang) override;

 private:
  struct Resident {
    std::uint32_t block = 0;
    std::uint32_t number = 0;
  };

  static const Resident& resident_of(const BlockState& block) {
    return *static_cast<const Resident*>(block.observed);
  }
  Pc users_call_of(const Op& op, Warp& warp, LaneMask lanes) const;
  WarpStep step_of(const Op& op, Warp& warp, LaneMask lanes) const;
  WarpStep step_of(const Site& site) const { return step_of(site.op, site.warp, 1U << site.lane); }
  void switch_to(Warp& warp);
  void tell_of_ordering(const Rule& rule, const Warp& warp);
  void tell_of_fence(const Rule& rule);
  void tell_of_frame_copies(const WarpStep& step, std::uint64_t from_frame,
                            const std::vector<FrameRange>& from, std::uint64_t to_frame,
                            const std::vector<FrameRange>& to);
  void describe_strong_access(const Accesses& accesses);
  void run_again();

  const LoweredKernel& kernel_;
  const Op* first_op_;
  const Rules& rules_;
  std::span<const std::uint32_t> straight_runs_;
  PtxCode code_;
  CpuBuffers buffers_;
  ValueSource values_;
  Checkers checkers_;
  VolatileReads volatile_reads_;
  Tolerance tolerance_;
  std::deque<Resident> residents_;
  std::uint64_t tick_ = 0;
  std::uint64_t max_ticks_;
  std::uint64_t first_tensor_cell_ = UINT64_MAX;

  // The state of the current instruction.
  InstructionStart start_;
  std::span<const Op> ops_;
  Warp* warp_ = nullptr;
  bool is_running_again_ = false;
};

}  // namespace ptxstep::ptx
