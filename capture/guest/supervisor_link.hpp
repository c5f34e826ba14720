#pragma once

#include <functional>
#include <mutex>

#include <sys/types.h>

#include "harness/gpu/channel.hpp"

namespace ptxstep {

/// A guest's connection to `ptxstep capture`. Safe from any thread. Once the supervisor has gone,
/// or has been silent for too long, every call throws SystemError.
class SupervisorLink {
 public:
  /// Answers an `ask` message from the supervisor.
  using Server = std::function<void(const Json& ask, const Channel& channel)>;

  explicit SupervisorLink(const fs::path& control_folder);

  void tell(const Json& header, ByteSpan payload = {});
  Message call(const Json& header, const Server& serve = {});

  /// Called in a forked child, whose copy of the socket would keep the supervisor waiting.
  void close_after_fork() const;

 private:
  bool is_still_ours() const;
  void send(const Json& header, ByteSpan payload);

  std::mutex mutex_;
  Channel channel_;
  ino_t inode_ = 0;
  bool is_broken_ = false;
};

}  // namespace ptxstep
