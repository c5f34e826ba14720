#pragma once

#include <deque>
#include <map>

#include "capture/frameworks/common/operator_record.hpp"

namespace ptxstep {

bool is_call_of_collective(const OperatorRecord& record);
/// Whether it is a copy that no line of the program made, as in a thread of Gloo's.
bool is_copy_by_a_library(const OperatorRecord& record);

/// A collective goes on after its call has returned, in a stream or a thread of its own. The
/// program must wait for it before it uses a result, so the time to look at one is just before its
/// first use. This keeps the results until then. Safe from any thread.
class CollectiveResults {
 public:
  struct Result {
    std::shared_ptr<OperatorRecord> record;  ///< The collective's, with only one of its tensors.
    /// Counts the calls from its line, from 1. Ranks need not read the same results, so this is
    /// what lines theirs up.
    std::uint64_t call = 0;
    ByteRange storage;
    ByteRange extent;
    std::optional<PoolTime> block_birth;
  };
  using Results = std::vector<Result>;
  struct Taken {
    Results read;
    Results lost;  ///< Overwritten, freed or forgotten before anything read them.
  };

  explicit CollectiveResults(const PoolMap& pools) : pools_(pools) {}

  bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }

  /// Returns the earlier results that it displaces.
  Results add(const OperatorRecord& collective);
  /// Call it before an operator's work is enqueued.
  Taken take_used_by(const OperatorRecord& user);
  Results take_all();
  /// Whether the operator is a collective's own copy of a result into place, as Gloo makes.
  bool is_delivery(const OperatorRecord& record) const;

 private:
  std::optional<PoolTime> birth_of_block_at(const ByteRange& storage) const;
  // The caller of these holds the lock.
  bool delivers(const OperatorRecord& record) const;
  Taken take_overlapped_by(const OperatorRecord& user);

  const PoolMap& pools_;
  mutable std::mutex mutex_;
  std::deque<Result> results_;
  std::map<std::tuple<const std::string*, std::string, std::uint64_t>, std::uint64_t>
      calls_by_line_;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace ptxstep
