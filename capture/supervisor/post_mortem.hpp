#pragma once

#include "capture/supervisor/code_store.hpp"
#include "capture/supervisor/culprit.hpp"
#include "capture/supervisor/memory_tracker.hpp"
#include "capture/supervisor/post_mortem_memory.hpp"
#include "capture/supervisor/snapshot_set.hpp"

namespace ptxstep {

/// Why a slow launch is not taken for a hang.
constexpr const char* shared_memory_reason =
    "it shares memory with another process or GPU, and may be waiting for that";

/// Turns one process's `incident` message into a snapshot and a verdict.
class PostMortem {
 public:
  PostMortem(const Json& message, const CaptureSettings& settings, const GuestProcess& process,
             CodeStore& code, SnapshotSet& snapshots);

  const Finding& finding() const { return finding_; }
  /// Such as "a launch of scale (from train.py:41 in step)".
  std::string describe_launches() const;

  /// Returns why a slow launch should be left to run, if that is clear without reading memory.
  std::string reason_to_wait() const;
  bool has_any_shared_memory() const;
  /// Saves all that the launches in flight can reach, while the guest waits. Returns whether
  /// another process or GPU may write any of it.
  bool save(GuestChannel& guest);

  /// Reruns the launches in flight. Throws Error if it cannot, as when the GPU's memory is full.
  Culprit confirm() const;
  Culprit without_confirming(const std::string& reason) const;
  /// Writes the snapshot.
  Failure conclude(const Culprit& culprit);
  /// For when `save` has failed. All the launches are then suspects.
  Failure give_up();

 private:
  AllocationTable table_for(const Batch& batch) const;
  bool points_to_shared_memory(const Batch& batch) const;
  void forget_saved();
  Failure failure_for(const Culprit& culprit) const;
  PageStore page_store();
  bool save_batch(const Batch& batch, PostMortemReader& reader, const PageStore& store);
  void write(const Candidate& candidate, Finding fault);

  const CaptureSettings& settings_;
  const GuestProcess& process_;
  CodeStore& code_;
  SnapshotSet& snapshots_;
  Finding finding_;
  std::vector<Batch> batches_;
  std::vector<Allocation> allocations_;
  std::vector<Allocation> arenas_;

  BufferNames names_;
  std::vector<SavedBatch> saved_;
  /// A lone launch is written to the snapshot at once, so that it is kept whatever happens next.
  bool is_written_early_ = false;
};

}  // namespace ptxstep
