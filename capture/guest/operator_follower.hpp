#pragma once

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

  /// Throws DriverError if the GPU has faulted.
  void on_operator_ended(const std::shared_ptr<OperatorRecord>& record);
  /// For a write that no operator accounts for, and for each end of a stream capture: a graph's
  /// scans run later, after writes that cannot be known now.
  void on_unseen_write() { scanner_.forget_bounds(); }
  void on_gradients_named() { updates_.on_gradients_named(); }
  void on_graph_launch(const Graph& graph, std::uint64_t sequence);

  enum class Occasion : std::uint8_t { Periodic, Fault, Exit };
  /// Passes on what the GPU has found so far. Only one thread at a time may call it.
  void report(Occasion occasion);

 private:
  void report_births(bool can_read_memory);

  const Watch& watch_;
  SupervisorLink& link_;
  LiveRecorder& live_;
  RunningOperators running_;
  OperatorUpdates updates_{link_};
  Scanner scanner_;
  Fingerprinter fingerprinter_;
  Json last_tally_;
};

}  // namespace ptxstep
