#pragma once

#include <functional>

#include "base/process.hpp"
#include "harness/gpu/channel.hpp"

namespace ptxstep {

/// A running GPU worker. The worker exits after reporting any error, and a new one is then needed.
class WorkerClient {
 public:
  /// With `low_layout`, the worker's libraries and heap lie far from their usual addresses.
  WorkerClient(int ordinal, bool low_layout, const Environment& environment);

  const DeviceInfo& info() const { return info_; }

  void send(const Json& request, ByteSpan payload = {}, int descriptor = -1);
  /// Throws what the worker reports: NoGpuError, AddressTakenError or SystemError.
  Message receive();
  Message call(const Json& request, ByteSpan payload = {}, int descriptor = -1);
  bool answers_within(double seconds) const { return channel_->wait(seconds); }

  /// What the worker has written to that stream since the last call.
  std::string take_output() { return output_.take(); }
  std::string take_errors() { return errors_.take(); }

 private:
  struct Stream {
    File file = File::anonymous();
    std::uint64_t taken = 0;
    std::string take();
  };

  Stream output_;
  Stream errors_;
  std::optional<Channel> channel_;
  std::optional<Process> process_;
  DeviceInfo info_;
};

}  // namespace ptxstep
