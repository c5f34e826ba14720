#include "harness/gpu/channel.hpp"

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace ptxstep {
namespace {

struct Preamble {
  std::uint64_t header_size = 0;
  std::uint64_t payload_size = 0;
  std::uint64_t descriptors = 0;
};

/// A descriptor travels attached to one byte of data.
struct DescriptorParcel {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

/// Spins for up to 1 ms, because waking an idle core takes longer than most replies do.
void spin_until_readable(int descriptor) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  pollfd request{descriptor, POLLIN, 0};
  while (::poll(&request, 1, 0) == 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
}

}  // namespace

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

bool Channel::send_descriptor(int descriptor) const {
  DescriptorParcel parcel;
  cmsghdr* control = CMSG_FIRSTHDR(&parcel.message);
  control->cmsg_len = CMSG_LEN(sizeof descriptor);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(control), &descriptor, sizeof descriptor);
  return TEMP_FAILURE_RETRY(::sendmsg(socket_.descriptor(), &parcel.message, MSG_NOSIGNAL)) == 1;
}

std::optional<File> Channel::receive_descriptor() const {
  DescriptorParcel parcel;
  if (TEMP_FAILURE_RETRY(::recvmsg(socket_.descriptor(), &parcel.message, MSG_CMSG_CLOEXEC)) != 1) {
    return std::nullopt;
  }
  // The kernel drops the descriptor if this process has too many open files.
  int descriptor = -1;
  if (cmsghdr* control = CMSG_FIRSTHDR(&parcel.message)) {
    std::memcpy(&descriptor, CMSG_DATA(control), sizeof descriptor);
  }
  return File(descriptor, "a descriptor from another process");
}

bool Channel::send(const Json& header, ByteSpan payload, int descriptor) const {
  const std::string text = dump_json(header);
  const Preamble preamble{text.size(), payload.size(), descriptor >= 0 ? 1U : 0U};
  // The preamble and the header are sent together, so that the other end is woken once.
  const std::string start = std::string(text_of(std::as_bytes(std::span(&preamble, 1)))) + text;
  return send_bytes(bytes_of(start)) && send_bytes(payload) &&
         (descriptor < 0 || send_descriptor(descriptor));
}

std::optional<Message> Channel::receive() const {
  spin_until_readable(socket_.descriptor());
  Preamble preamble;
  if (!receive_bytes(std::as_writable_bytes(std::span(&preamble, 1)))) {
    return std::nullopt;
  }
  Bytes text(preamble.header_size);
  Bytes payload(preamble.payload_size);
  if (!receive_bytes(text) || !receive_bytes(payload)) {
    return std::nullopt;
  }
  std::optional<File> file = preamble.descriptors != 0 ? receive_descriptor() : File();
  if (!file) {
    return std::nullopt;
  }
  return Message{Json::parse(text_of(text)), std::move(payload), std::move(*file)};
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
