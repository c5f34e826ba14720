#pragma once

#include <deque>
#include <unordered_map>

#include "capture/guest/operator_work.hpp"
#include "capture/guest/supervisor_link.hpp"
#include "capture/scan/fingerprint_kernel.hpp"
#include "snapshot/model/fingerprint.hpp"

namespace ptxstep {

/// Follows each operator with a kernel that fingerprints what it wrote, and passes the results to
/// the supervisor. It never waits for the GPU. Safe from any thread.
class Fingerprinter {
 public:
  Fingerprinter(const MemoryMap& memory, SupervisorLink& link) : memory_(memory), link_(link) {}

  /// Loading a kernel may wait for those that run, so call this before the context's first launch.
  void prepare(const GpuContext& context);
  bool has_kernel(CUfunction function) const;

  /// Returns whether it could. Throws DriverError if the GPU has faulted.
  bool follow(const OperatorWork& work);
  /// `sequence` is the number of the graph's first launch.
  void on_graph_launch(const Graph& graph, std::uint64_t sequence);

  /// Takes what the GPU has finished, and sends it if there is enough or `is_last`. Returns whether
  /// that was all. Only one thread at a time may call it. Throws SystemError if any was lost.
  bool send(bool is_last);

 private:
  struct Context;
  /// An operator in a graph. The GPU knows it by its number, and the host fills in its launches.
  struct Captured {
    std::shared_ptr<OperatorRecord> record;
    Context* context = nullptr;
    std::size_t outputs = 0;
    std::size_t outputs_taken = 0;
    std::deque<std::pair<std::uint64_t, std::uint16_t>> launches;  ///< The first, and how many.
  };

  // The caller of these holds the lock.
  static std::uint32_t number_of(Context& context, const OperatorWork& work);
  void take_finished(Context& context);

  const MemoryMap& memory_;
  SupervisorLink& link_;
  mutable std::mutex mutex_;
  std::map<const GpuContext*, Context*> contexts_;
  std::deque<Captured> captured_;
  std::unordered_map<const OperatorRecord*, Captured*> captured_by_record_;
  GuestClock::time_point last_sent_ = GuestClock::now();
};

}  // namespace ptxstep
