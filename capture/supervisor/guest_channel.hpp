#pragma once

#include <chrono>

#include "harness/gpu/page_window.hpp"

namespace ptxstep {

/// The process has ended, or has hung up.
class GuestGoneError : public SystemError {
 public:
  GuestGoneError() : SystemError("the process ended while its memory was being read") {}
};

/// The supervisor's end of the connection to one guest. Its calls throw GuestGoneError.
class GuestChannel {
 public:
  explicit GuestChannel(File socket) : channel_(std::move(socket)) {}

  const Channel& channel() const { return channel_; }
  const File& window_file() const { return window_file_; }
  const PageWindow& window() const { return window_; }

  void send(const Json& header, int descriptor = -1) const {
    if (!channel_.send(header, {}, descriptor)) {
      throw GuestGoneError();
    }
  }

  Message receive() const {
    std::optional<Message> message = channel_.receive();
    if (!message) {
      throw GuestGoneError();
    }
    return std::move(*message);
  }

  /// Sends a keep-alive, at most once a second, to a guest that is waiting for a reply.
  void keep_waiting() {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_reassured_ > std::chrono::seconds(1)) {
      last_reassured_ = now;
      channel_.send({{"ask", "patience"}});
    }
  }

 private:
  Channel channel_;
  File window_file_ = PageWindow::make_file();
  PageWindow window_{window_file_};
  std::chrono::steady_clock::time_point last_reassured_;
};

}  // namespace ptxstep
