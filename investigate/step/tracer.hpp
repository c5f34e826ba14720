#pragma once

#include <optional>
#include <vector>

#include "base/error.hpp"
#include "investigate/step/side.hpp"
#include "ptx/trace/records.hpp"

namespace ptxstep {

/// Threads are numbered through the grid, block by block.
struct ThreadRange {
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  std::uint64_t end() const { return first + count; }
};

using ThreadRecords = std::vector<ptx::Record>;

/// Says why a side cannot be traced in the way that was asked.
class TraceError : public Error {
 public:
  using Error::Error;
};

/// The traced run did not end as the untraced one did.
class TracingChangesResult : public TraceError {
 public:
  using TraceError::TraceError;
};

/// The source of one side's traces. Each method may throw TraceError.
class Tracer {
 public:
  virtual ~Tracer() = default;

  /// Four bytes for each thread: a hash of its stores, or zero if it made none.
  virtual Blob hashes() = 0;
  /// Like `hashes`, but covers only the stores to some bytes of a buffer. Returns nothing if that
  /// needs a run that cannot be made.
  virtual std::optional<Blob> hashes_within(std::size_t buffer, ByteRange bytes) = 0;
  /// A thread's records are truncated if they do not fit. Fewer threads get more room each.
  virtual std::vector<ThreadRecords> records(ThreadRange threads) = 0;
  virtual bool is_light() const = 0;
};

/// The most that one run records.
constexpr std::uint64_t max_record_bytes = 128 * mib;

/// Throws UnsupportedError, saying why, if the launch's code cannot be traced.
std::shared_ptr<const ptx::TracedKernel> traced_kernel_of(const Launch& launch);

/// Counts the threads and blocks whose hashes differ. `threads` lists the first such thread of each
/// block, in rising order, for at most `maximum` blocks.
struct HashDifference {
  std::uint64_t thread_count = 0;
  std::uint64_t block_count = 0;
  std::vector<std::uint64_t> threads;
};
HashDifference compare_hashes(const Blob& a, const Blob& b, std::uint64_t block_size,
                              std::size_t maximum);

}  // namespace ptxstep
