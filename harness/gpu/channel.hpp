#pragma once

#include <optional>

#include "base/files.hpp"
#include "harness/model/json.hpp"

namespace ptxstep {

struct Message {
  Json header;
  Bytes payload;
};

/// One end of the socket between ptxstep and its GPU worker.
class Channel {
 public:
  explicit Channel(File socket) : socket_(std::move(socket)) {}

  /// Returns false if the other end has gone.
  bool send(const Json& header, ByteSpan payload = {}) const;
  /// Nothing if the other end has gone.
  std::optional<Message> receive() const;
  /// Whether a message, or the other end's departure, comes within that time.
  bool wait(double seconds) const;
  void wait_for_hang_up() const;

 private:
  bool send_bytes(ByteSpan bytes) const;
  bool receive_bytes(MutableByteSpan bytes) const;

  File socket_;
};

}  // namespace ptxstep
