#include "harness/gpu/worker_client.hpp"

#include <array>

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.hpp"
#include "harness/gpu/address_space.hpp"
#include "harness/gpu/worker.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

bool own_executable_serves = false;

fs::path find_worker_program() {
  if (own_executable_serves) {
    return own_executable();
  }
  if (const auto named = environment_variable("PTXSTEP_EXECUTABLE")) {
    return *named;
  }
  // The last two are from the Python module, installed and in a build.
  for (const char* relative : {"ptxstep", "../bin/ptxstep", "../../bin/ptxstep",
                               "../../../../bin/ptxstep", "../../ptxstep"}) {
    if (const fs::path path = own_folder() / relative; fs::is_regular_file(path)) {
      return path;
    }
  }
  if (const auto found = find_on_path("ptxstep")) {
    return *found;
  }
  throw SystemError(
      "running on a GPU needs the ptxstep program: put it on PATH, or name it in "
      "PTXSTEP_EXECUTABLE");
}

}  // namespace

void use_own_executable_as_gpu_worker() { own_executable_serves = true; }

WorkerClient::WorkerClient(int ordinal, bool low_layout, const Environment& environment) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw SystemError("cannot make a socket for the GPU worker: {}", last_system_error());
  }
  channel_.emplace(File(ends[0], "the socket to the GPU worker"));
  Command command{.arguments = {find_worker_program(), std::string(gpu_worker_argument),
                                std::to_string(ordinal)},
                  .environment = environment,
                  .descriptors = {{STDOUT_FILENO, output_.file.descriptor()},
                                  {STDERR_FILENO, errors_.file.descriptor()},
                                  {gpu_worker_descriptor, ends[1]}}};
  // A captured program's worker must not be captured in turn.
  command.environment["PTXSTEP_CAPTURE"] = "";
  if (low_layout) {
    // Linux reserves room for the stack's limit, so with no limit, mappings start far lower.
    command.arguments.insert(
        command.arguments.begin(),
        {"/bin/sh", "-c", R"(ulimit -s unlimited 2>/dev/null; exec "$0" "$@")"});
  }
  {
    const File their_end(ends[1], "the GPU worker's socket");
    process_.emplace(command);
  }
  info_ = receive().header.get<DeviceInfo>();
}

void WorkerClient::send(const Json& request, ByteSpan payload, int descriptor) {
  if (!channel_->send(request, payload, descriptor)) {
    receive();
  }
}

Message WorkerClient::receive() {
  std::optional<Message> message = channel_->receive();
  if (!message) {
    throw SystemError("the GPU worker ended with {} {}", to_string(process_->wait()),
                      trim(take_errors()));
  }
  if (!message->header.contains("error")) {
    return std::move(*message);
  }
  const std::string error = message->header.at("error");
  if (message->header.contains("no_gpu")) {
    throw NoGpuError(error);
  }
  if (message->header.contains("address_taken")) {
    throw AddressTakenError(error);
  }
  throw SystemError(error);
}

Message WorkerClient::call(const Json& request, ByteSpan payload, int descriptor) {
  send(request, payload, descriptor);
  return receive();
}

std::string WorkerClient::Stream::take() {
  std::string text = file.text_from(taken);
  taken += text.size();
  return text;
}

}  // namespace ptxstep
