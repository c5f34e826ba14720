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

/// A side cannot be traced in the way that was asked, and why.
class TraceError : public Error {
 public:
  using Error::Error;
};

/// The traced run did not end as the untraced one did.
class TracingChangesResult : public TraceError {
 public:
  using TraceError::TraceError;
};

/// Where one side's traces come from. Each method may throw TraceError.
class Tracer {
 public:
  virtual ~Tracer() = default;

  /// Four bytes for each thread: a hash of its stores, or zero if it made none.
  virtual Blob hashes() = 0;
  /// The same, of only the stores to some bytes of a buffer. Nothing if that takes a run that
  /// cannot be made.
  virtual std::optional<Blob> hashes_within(std::size_t buffer, ByteRange bytes) = 0;
  /// A thread's are cut short if they do not fit, and there is more room for fewer threads.
  virtual std::vector<ThreadRecords> records(ThreadRange threads) = 0;
  virtual bool is_light() const = 0;
};

/// The most that one run records.
constexpr std::uint64_t max_record_bytes = 128 * mib;

/// Throws UnsupportedError, saying why, if the launch's code cannot be traced.
std::shared_ptr<const ptx::TracedKernel> traced_kernel_of(const Launch& launch);

/// The threads whose hashes differ, in rising order: at most `maximum`, and at most one of a block.
struct HashDifference {
  std::uint64_t thread_count = 0;
  std::uint64_t block_count = 0;
  std::vector<std::uint64_t> threads;
};
HashDifference compare_hashes(const Blob& a, const Blob& b, std::uint64_t block_size,
                              std::size_t maximum);

}  // namespace ptxstep
