#include "harness/gpu/channel.hpp"

#include <array>
#include <cerrno>
#include <chrono>

#include <poll.h>
#include <sys/socket.h>

namespace ptxstep {

bool Channel::send_bytes(ByteSpan bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return false;
    }
    bytes = bytes.subspan(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  }
  return true;
}

bool Channel::receive_bytes(MutableByteSpan bytes) const {
  try {
    return socket_.read(bytes) == bytes.size();
  } catch (const SystemError&) {
    return false;
  }
}

bool Channel::send(const Json& header, ByteSpan payload) const {
  const std::string text = dump_json(header);
  const std::array<std::uint64_t, 2> sizes{text.size(), payload.size()};
  return send_bytes(std::as_bytes(std::span(sizes))) && send_bytes(bytes_of(text)) &&
         send_bytes(payload);
}

std::optional<Message> Channel::receive() const {
  std::array<std::uint64_t, 2> sizes{};
  if (!receive_bytes(std::as_writable_bytes(std::span(sizes)))) {
    return std::nullopt;
  }
  Bytes text(sizes[0]);
  Bytes payload(sizes[1]);
  if (!receive_bytes(text) || !receive_bytes(payload)) {
    return std::nullopt;
  }
  return Message{Json::parse(text_of(text)), std::move(payload)};
}

bool Channel::wait(double seconds) const {
  const auto start = std::chrono::steady_clock::now();
  pollfd request{socket_.descriptor(), POLLIN, 0};
  while (::poll(&request, 1, 20) <= 0) {
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > seconds) {
      return false;
    }
  }
  return true;
}

void Channel::wait_for_hang_up() const {
  pollfd request{socket_.descriptor(), POLLRDHUP, 0};
  while (::poll(&request, 1, -1) <= 0) {
  }
}

}  // namespace ptxstep
