#pragma once

#include <memory>
#include <optional>

#include "ptx/debug/checkpoints.hpp"
#include "ptx/debug/code_map.hpp"
#include "ptx/debug/coroutine.hpp"
#include "ptx/exec/executor.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::debug {

struct ThreadId {
  Dim3 block{0, 0, 0};
  std::uint32_t number = 0;  ///< The thread's linear index in its block.

  std::uint32_t warp() const { return number / ptx::warp_size; }
  unsigned lane() const { return number % ptx::warp_size; }
  ThreadId in_lane(unsigned other) const { return {block, number - lane() + other}; }
  friend bool operator==(const ThreadId&, const ThreadId&) = default;
};

/// Some lanes of a warp that are about to run an instruction.
struct Event {
  Time time = 0;
  ptx::Warp* warp = nullptr;
  ThreadId lane_zero;
  std::uint32_t instruction = 0;
  ptx::LaneMask lanes = 0;
  ptx::LaneMask enabled = 0;  ///< The lanes whose guard predicate is true.

  bool is_in_warp_of(const ThreadId& thread) const { return thread.in_lane(0) == lane_zero; }
  bool includes(const ThreadId& thread) const {
    return is_in_warp_of(thread) && (lanes >> thread.lane() & 1U) != 0;
  }
  ThreadId first_thread() const { return lane_zero.in_lane(ptx::first_lane(lanes)); }
};

/// Observes a running launch, and decides where it pauses.
class Listener {
 public:
  virtual ~Listener() = default;

  /// Whether to pause here. It is not called for the event at which the launch was already paused.
  virtual bool pauses_at(const Event& event) = 0;
  virtual void before(const Event& /*event*/) {}
  virtual void access(const Event& /*event*/, const ptx::Accesses& /*accesses*/) {}
  /// Called after each part of an instruction that can write something.
  virtual void after(const Event& /*event*/) {}
  virtual void print(std::string_view /*text*/) {}
};

/// Why a launch cannot go past some instruction.
struct Failure {
  std::optional<Finding> fault;
  std::uint32_t access_bytes = 0;
  std::string refusal;  ///< If there is no fault: what the CPU cannot do.
};

/// A launch that can be paused at any instruction and moved to any time. One host thread runs it
/// deterministically, so going back means running again from a checkpoint.
class Timeline final : private ptx::Observer {
 public:
  /// Pauses at the first instruction. Arguments passed by reference must outlive the timeline. If
  /// `chosen` lists blocks, in ascending order, only those blocks run.
  Timeline(const ptx::Program& program, const CodeMap& code, const ptx::LaunchInput& launch,
           std::vector<ptx::Region> regions, std::vector<Dim3> chosen = {});
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline() override;

  Dim3 first_block() const { return chosen_.empty() ? Dim3{0, 0, 0} : chosen_.front(); }
  Time now() const { return has_finished() ? next_time_ : event_.time; }
  bool has_finished() const { return runner_->has_ended(); }
  /// The current event. Once the launch has finished, this is the last event, and its warp is gone.
  const Event& event() const { return event_; }

  /// Runs until the listener pauses or the launch ends. After a failure, the launch is paused just
  /// before the last instruction reached. Searches of the past need not take checkpoints.
  std::optional<Failure> advance(Listener& listener, bool takes_checkpoints = true);
  void seek(Time time);
  /// The latest time, not after `time`, that can be reached without running anything.
  Time checkpoint_for(Time time) const { return checkpoints_.latest(time).first; }

  const CodeMap& code() const { return code_; }
  const ptx::ThreadPlace& shape() const { return shape_; }
  ptx::GlobalMemory& memory() const { return *memory_; }
  /// Returns null unless the block's cluster is running.
  ptx::BlockState* find_block(const Dim3& position) const;
  bool has_started(const Dim3& block) const { return cluster_number(block) <= newest_cluster_; }

 private:
  void start_block(ptx::BlockState& block) override;
  void start_round(ptx::ClusterState& cluster) override;
  void execute(std::span<const ptx::Op> ops, ptx::Warp& warp, ptx::LaneMask lanes) override;
  void reach(const ptx::Op& op, ptx::Warp& warp, ptx::LaneMask lanes) override;
  void access(const ptx::Accesses& accesses) override;

  void start_running(std::uint64_t first_cluster);
  void run_until(Time time);
  std::uint64_t cluster_number(const Dim3& block) const;
  std::vector<ptx::MappedRegion*> mapped_regions() const;

  const ptx::Program& program_;
  const CodeMap& code_;
  ptx::LaunchInput launch_;
  std::vector<ptx::Region> regions_;
  std::vector<Dim3> chosen_;
  std::unique_ptr<ptx::GlobalMemory> memory_;
  ptx::ThreadPlace shape_;
  Checkpoints checkpoints_;

  Listener* listener_ = nullptr;
  bool takes_checkpoints_ = true;
  Time destination_ = 0;
  const Checkpoint* resumed_from_ = nullptr;
  std::map<ptx::BlockState*, BlockNotes> blocks_;
  std::uint64_t newest_cluster_ = 0;
  bool is_alone_ = false;  ///< No other cluster has run alongside the newest one.
  Event event_;
  Time next_time_ = 0;
  ptx::RunResult result_;
  std::unique_ptr<Coroutine> runner_;
};

}  // namespace ptxstep::debug
