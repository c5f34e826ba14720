#pragma once

#include <optional>

#include "base/files.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

struct Message {
  Json header;
  Bytes payload;
  File file;  ///< Open only if the sender passed a descriptor.
};

/// One end of the socket between ptxstep and its GPU worker, or a captured process.
class Channel {
 public:
  explicit Channel(File socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.descriptor(); }

  /// Returns false if the other end has gone.
  bool send(const Json& header, ByteSpan payload = {}, int descriptor = -1) const;
  /// Returns nullopt if the other end has gone.
  std::optional<Message> receive() const;
  /// Returns true if a message arrives, or the other end closes, within `seconds`.
  bool wait(double seconds) const;
  void wait_for_hang_up() const;

 private:
  bool send_descriptor(int descriptor) const;
  std::optional<File> receive_descriptor() const;
  bool send_bytes(ByteSpan bytes) const;
  bool receive_bytes(MutableByteSpan bytes) const;

  File socket_;
};

}  // namespace ptxstep
