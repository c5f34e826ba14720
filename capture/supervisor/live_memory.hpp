#pragma once

#include <map>

#include "capture/supervisor/guest_channel.hpp"
#include "capture/supervisor/program_memory.hpp"

namespace ptxstep {

/// A process's memory at one moment, read by its guest, which is waiting for a reply.
class LiveMemory final : public ProgramMemory {
 public:
  /// `variables` lists the module variables that may be read.
  LiveMemory(GuestChannel& guest, const std::vector<Allocation>& variables);

  std::string read_changed(const Allocation& allocation, bool is_first,
                           const PageSink& sink) override;

 private:
  std::string read_once(const Allocation& range, const PageSink& sink) override;
  void ask_for(const Allocation& range, Json ask, const PageSink& sink);

  GuestChannel& guest_;
  /// A module's hundreds of small variables are fetched a span at a time.
  std::vector<Allocation> spans_;
  std::map<DeviceAddress, Bytes> fetched_;
};

}  // namespace ptxstep
