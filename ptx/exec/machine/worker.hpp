#pragma once

#include <list>

#include "ptx/exec/machine/cluster.hpp"
#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/machine/launch.hpp"

namespace ptxstep::ptx {

/// The clusters of a launch that have yet to start, in ascending order. Thread-safe.
class alignas(64) ClusterQueue {
 public:
  /// If `blocks` is not empty, queues only the clusters that contain one of them.
  ClusterQueue(const ThreadPlace& place, const std::vector<Dim3>& blocks);

  std::uint64_t size() const { return size_; }
  std::uint64_t taken() const { return next_; }
  bool is_empty() const { return next_ >= size_; }
  /// Claims `count` positions in the queue and returns the first. Any of them may be past the end.
  std::uint64_t take(std::uint64_t count) { return next_.fetch_add(count); }
  /// Leaves out the clusters with lower numbers.
  void skip_to(std::uint64_t number);
  std::uint64_t number_at(std::uint64_t place) const {
    return chosen_.empty() ? place : chosen_[place];
  }

 private:
  std::vector<std::uint64_t> chosen_;
  std::uint64_t size_ = 0;
  std::atomic<std::uint64_t> next_ = 0;
};

/// One host thread's share of a launch.
class alignas(64) Worker {
 public:
  /// A worker takes `batch` clusters at a time, so that one core writes neighbouring memory.
  Worker(const LaunchState& launch, ClusterQueue& queue, StopSignal& stop,
         const RunOptions& options, std::uint64_t batch)
      : launch_(launch), queue_(queue), stop_(stop), options_(options), batch_(batch) {}

  void run();

  Tally tally;
  std::optional<Fault> fault;
  std::exception_ptr error;
  /// If the worker was stopped: the number of its lowest unfinished cluster, and the hang.
  std::optional<std::pair<std::uint64_t, Finding>> unfinished;

 private:
  void run_clusters();
  std::vector<std::list<Cluster>::iterator> next_turns();
  bool admit();
  std::optional<ByteRange> take_clusters();
  std::uint64_t room() const;
  void watch_for_endless_polling();
  Finding hang(std::string_view how_it_is_known);

  const LaunchState& launch_;
  ClusterQueue& queue_;
  StopSignal& stop_;
  const RunOptions& options_;
  std::uint64_t batch_;
  std::uint64_t next_place_ = 0;
  std::uint64_t end_of_batch_ = 0;
  std::list<Cluster> resident_;
  std::list<Cluster> spare_;
  std::vector<ByteRange> not_cancelled_;  ///< The numbers of clusters that must start after all.

  std::uint64_t idle_rounds_ = 0;
  Digest remembered_state_;
};

}  // namespace ptxstep::ptx
