#pragma once

#include "capture/supervisor/code_store.hpp"
#include "capture/supervisor/culprit.hpp"
#include "capture/supervisor/memory_tracker.hpp"
#include "capture/supervisor/post_mortem_memory.hpp"
#include "capture/supervisor/snapshot_set.hpp"

namespace ptxstep {

/// Turns one process's `incident` message into a snapshot and a verdict.
class PostMortem {
 public:
  PostMortem(const Json& message, const CaptureSettings& settings, const GuestProcess& process,
             CodeStore& code, SnapshotSet& snapshots);

  const Finding& finding() const { return finding_; }
  /// Such as "a launch of scale (from train.py:41 in step)".
  std::string describe_launches() const;

  /// Why a slow launch should be left to run, if its name or its graph gives a reason.
  std::string reason_to_wait() const;
  /// Saves all that the launches in flight can reach, while the guest waits. Returns whether
  /// another process or GPU may write any of it.
  bool save(GuestChannel& guest);

  /// Runs them again. Throws Error if that cannot be done, as while the GPU is full.
  Culprit confirm() const;
  Culprit without_confirming(const std::string& reason) const;
  /// Writes the snapshot, and fills in the rest of `failure`.
  void conclude(const Culprit& culprit, Failure& failure);

 private:
  AllocationTable table_for(const Batch& batch) const;
  PageStore page_store();
  bool save_batch(const Batch& batch, PostMortemReader& reader, const PageStore& store);
  void write(const Accused& accused, Finding fault);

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
  /// A lone launch goes straight into the snapshot, which then has it whatever happens next.
  bool is_written_early_ = false;
};

}  // namespace ptxstep
