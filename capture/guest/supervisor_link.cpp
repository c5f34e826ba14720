#include "capture/guest/supervisor_link.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/guest/own_calls.hpp"
#include "capture/protocol/control_folder.hpp"

namespace ptxstep {
namespace {

/// A busy supervisor sends a keep-alive message every few seconds.
constexpr timeval longest_silence{.tv_sec = 60};
constexpr double longest_exchange_seconds = 1800;

ino_t inode_of(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

SupervisorLink::SupervisorLink(const fs::path& control_folder)
    : channel_(connect_to(control_folder)), inode_(inode_of(channel_.descriptor())) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    ::setsockopt(channel_.descriptor(), SOL_SOCKET, option, &longest_silence,
                 sizeof longest_silence);
  }
}

// A program may close every descriptor, and open a file of its own under the same number.
bool SupervisorLink::is_still_ours() const { return inode_of(channel_.descriptor()) == inode_; }

void SupervisorLink::close_after_fork() const {
  if (is_still_ours()) {
    ::close(channel_.descriptor());
  }
}

void SupervisorLink::send(const Json& header, ByteSpan payload) {
  if (!is_still_ours()) {
    throw SystemError("the program closed its connection to ptxstep");
  }
  if (is_broken_ || !channel_.send(header, payload)) {
    is_broken_ = true;
    throw SystemError("ptxstep no longer answers");
  }
}

void SupervisorLink::tell(const Json& header, ByteSpan payload) {
  const std::lock_guard lock(mutex_);
  send(header, payload);
}

Message SupervisorLink::call(const Json& header, const Server& serve) {
  const std::lock_guard lock(mutex_);
  send(header, {});
  // An exchange that is cut short leaves the two ends out of step.
  is_broken_ = true;
  const GuestClock::time_point start = GuestClock::now();
  try {
    while (std::optional<Message> message = channel_.receive()) {
      if (!message->header.contains("ask")) {
        is_broken_ = false;
        return std::move(*message);
      }
      if (seconds_since(start) > longest_exchange_seconds) {
        break;
      }
      if (message->header.at("ask") != "patience") {
        serve(message->header, channel_);
      }
    }
    throw SystemError("ptxstep no longer answers");
  } catch (...) {
    ::shutdown(channel_.descriptor(), SHUT_RDWR);
    throw;
  }
}

}  // namespace ptxstep
