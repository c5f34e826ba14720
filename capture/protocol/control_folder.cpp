#include "capture/protocol/control_folder.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace ptxstep {
namespace {

/// `attach` is bind or connect.
template <typename Attach>
File socket_in(const fs::path& folder, const Attach& attach) {
  // A socket's path is limited to about 100 characters, and the folder's path may be longer.
  const File opened = File::open(folder, O_PATH | O_DIRECTORY);
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/socket", opened.descriptor())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  File socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), folder / "socket");
  if (TEMP_FAILURE_RETRY(attach(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address),
                                sizeof address)) != 0) {
    throw SystemError("{}: {}", socket.path().string(), last_system_error());
  }
  return socket;
}

}  // namespace

File listen_in(const fs::path& control_folder) {
  File socket = socket_in(control_folder, ::bind);
  if (::listen(socket.descriptor(), SOMAXCONN) != 0) {
    throw SystemError("{}: {}", socket.path().string(), last_system_error());
  }
  return socket;
}

File connect_to(const fs::path& control_folder) { return socket_in(control_folder, ::connect); }

}  // namespace ptxstep
