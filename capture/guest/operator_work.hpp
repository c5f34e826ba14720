#pragma once

#include <map>
#include <mutex>

#include "capture/guest/submission.hpp"

namespace ptxstep {

/// What one call of an operator gave the GPU to do.
struct OperatorWork {
  std::shared_ptr<OperatorRecord> record;
  std::shared_ptr<GpuStream> stream;
  std::vector<Submission> launches;  ///< With their parameters.
  /// Of its launches, or if it has none, of its copies. A library's first call sets up its own
  /// memory in other streams, which is none of the operator's.
  bool has_several_streams = false;
  bool has_copy = false;
  bool is_captured = false;
  std::uint64_t collective_call = 0;  ///< As CollectiveResults::Result::call, or 0.

  /// The operator's name, or else the symbol of its kernel.
  const std::string* name() const;
  std::string display_name() const;
  /// Whether a kernel in `stream` would see all that the operator wrote, and nothing later.
  bool can_be_followed() const;
  CUcontext context() const {
    return stream->naming_context ? stream->naming_context : stream->context->handle;
  }
};

/// Gathers the work of the operators that are running. Safe from any thread.
class RunningOperators {
 public:
  void add_launch(const std::shared_ptr<GpuStream>& stream, Submission launch, bool is_captured);
  void add_transfer(const std::shared_ptr<OperatorRecord>& record,
                    const std::shared_ptr<GpuStream>& stream, bool is_copy, bool is_captured);
  /// Null for an operator that gave the GPU nothing, as a view does.
  std::shared_ptr<const OperatorWork> take(const OperatorRecord& record);
  bool is_captured(const OperatorRecord& record) const;
  bool has_collective() const;

  /// Counts work whose outputs nothing looked at.
  void count_missed(const std::string& name);
  std::map<std::string, std::uint64_t> missed() const;

 private:
  mutable std::mutex mutex_;
  std::map<const OperatorRecord*, OperatorWork> running_;
  std::map<std::string, std::uint64_t> missed_;
};

/// Hands out zeroed GPU memory in which the blocks of a kernel that follows an operator meet.
class ScanScratch {
 public:
  ScanScratch(CUdeviceptr start, std::uint64_t size, std::uint64_t size_for_a_stream)
      : next_(start), end_(start + size), size_for_a_stream_(size_for_a_stream) {}

  /// A graph may run in any stream, so each of its kernels has its own. Returns 0 once it runs out.
  CUdeviceptr take(const OperatorWork& work, std::uint64_t size);

 private:
  CUdeviceptr next_;
  CUdeviceptr end_;
  std::uint64_t size_for_a_stream_;
  std::map<const GpuStream*, CUdeviceptr> by_stream_;
};

}  // namespace ptxstep
