#pragma once

#include "capture/frameworks/common/collective_results.hpp"
#include "capture/frameworks/frameworks.hpp"
#include "capture/guest/fingerprinter.hpp"
#include "capture/guest/live_recorder.hpp"
#include "capture/guest/operator_updates.hpp"
#include "capture/guest/scanner.hpp"

namespace ptxstep {

/// Does what the options ask for after each operator: scans, fingerprints, or telling the
/// supervisor of the outputs of one that was recorded. Safe from any thread.
class OperatorFollower {
 public:
  OperatorFollower(const Watch& watch, SupervisorLink& link, const MemoryMap& memory,
                   const LaunchDescriber& describer, LiveRecorder& live)
      : watch_(watch),
        link_(link),
        live_(live),
        scanner_(watch, memory, describer),
        fingerprinter_(memory, link) {}

  RunningOperators& running() { return running_; }

  /// Loading a kernel may wait for those that run, so call this before the context's first launch.
  void prepare(const GpuContext& context);
  bool has_kernel(CUfunction function) const {
    return scanner_.has_kernel(function) || fingerprinter_.has_kernel(function);
  }

  // These two throw DriverError if the GPU has faulted.
  /// Call it before a launch or a copy of the operator is enqueued in `stream`.
  void before_work(const OperatorRecord& record, const std::shared_ptr<GpuStream>& stream);
  void on_operator_ended(const std::shared_ptr<OperatorRecord>& record);
  /// For a write that no operator accounts for, and for each end of a stream capture: a graph's
  /// scans run later, after writes that cannot be known now.
  void on_unseen_write() { scanner_.forget_bounds(); }
  bool awaits_collective() const { return !collective_results_.is_empty(); }
  /// For work whose tensors are not known in advance, which may overwrite any result.
  void forget_collectives() { pass_over(collective_results_.take_all()); }
  void on_gradients_named() { updates_.on_gradients_named(); }
  void on_graph_launch(const Graph& graph, std::uint64_t sequence);

  enum class Occasion : std::uint8_t { Periodic, Fault, Exit };
  /// Passes on what the GPU has found so far. Only one thread at a time may call it.
  void report(Occasion occasion);

 private:
  void follow(const std::shared_ptr<const OperatorWork>& work);
  void pass_over(const CollectiveResults::Results& results);
  void report_births(bool can_read_memory);

  const Watch& watch_;
  SupervisorLink& link_;
  LiveRecorder& live_;
  RunningOperators running_;
  CollectiveResults collective_results_{process_pools()};
  OperatorUpdates updates_{link_};
  Scanner scanner_;
  Fingerprinter fingerprinter_;
  Json last_tally_;
};

}  // namespace ptxstep
