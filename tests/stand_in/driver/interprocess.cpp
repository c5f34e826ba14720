// Handles by which another process opens plain memory, for as long as its owner has it.

#include <fcntl.h>
#include <unistd.h>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/context.hpp"
#include "tests/stand_in/driver/entry.hpp"

namespace ptxstep::stand_in {
namespace {

struct SharedAllocation {
  std::int32_t process = 0;
  std::int32_t descriptor = 0;
  std::uint64_t identity = 0;
  std::uint64_t size = 0;
};

}  // namespace

DRIVER_FUNCTION(cuIpcGetMemHandle, 2) {
  working_context();
  const Mapping* mapping = the<AddressMap>().find(call.dptr);
  require(mapping != nullptr && mapping->kind == Mapping::Kind::Plain);
  const File& file = mapping->physical->file;
  *call.pHandle = {};
  store(std::as_writable_bytes(std::span(call.pHandle, 1)), 0,
        SharedAllocation{::getpid(), file.descriptor(), identity_of(file), mapping->size});
}

DRIVER_FUNCTION(cuIpcOpenMemHandle, 3) {
  working_context();
  const auto shared = load<SharedAllocation>(std::as_bytes(std::span(&call.handle, 1)));
  require(shared.process != ::getpid(), CUDA_ERROR_INVALID_CONTEXT);
  const std::string path = fmt::format("/proc/{}/fd/{}", shared.process, shared.descriptor);
  // The number may by now stand for another file, which opening could disturb.
  const File link(::open(path.c_str(), O_PATH | O_CLOEXEC), path);
  require(link.descriptor() >= 0 && identity_of(link) == shared.identity,
          CUDA_ERROR_INVALID_HANDLE);
  const File file = File::open(fmt::format("/proc/self/fd/{}", link.descriptor()), O_RDWR);
  *call.pdptr = the<AddressMap>()
                    .add_on_device({.kind = Mapping::Kind::Opened,
                                    .size = shared.size,
                                    .contents = Pages::of_file(file, 0, file.size())})
                    .address;
}

DRIVER_FUNCTION(cuIpcCloseMemHandle, 1) {
  working_context();
  the<AddressMap>().starting_at(call.dptr, Mapping::Kind::Opened);
  the<AddressMap>().remove(call.dptr);
}

}  // namespace ptxstep::stand_in
