#pragma once

// NVIDIA's Sanitizer API, in the GPU worker. It cannot share a process with CUPTI.

#include <optional>

#include "harness/gpu/channel.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// A worker that has this set to the library's path can patch machine code.
constexpr const char* sanitizer_variable = "PTXSTEP_WORKER_SANITIZER";

class Sanitizer {
 public:
  /// Make it before the driver starts. Throws SystemError.
  explicit Sanitizer(const std::string& path);

  /// Makes the module call the patches, whose cubin is the request's payload. The reply is a
  /// LoadedKernel without its variables.
  Json patch(CUmodule module, const Message& request);

  /// The request's payload is the arena's start.
  void set_arena(const Message& request);
  Bytes read_arena(std::uint64_t offset, std::uint64_t size) const;

  /// Gives the arena to the kernel's next launch.
  void prepare(CUmodule module, CUfunction function, const std::string& kernel);
  /// Waits for the launch, and returns false if it gave up on one whose stopped warps have left
  /// others waiting.
  bool wait() const;
  /// The patch::Site of each slot, and then the marks.
  Bytes notes() const;

 private:
  template <typename... Arguments>
  int attempt(const char* function, Arguments... arguments) const {
    return library_.require<int(Arguments...)>(function)(arguments...);
  }
  template <typename... Arguments>
  void call(const char* function, Arguments... arguments) const;
  std::optional<std::uint64_t> start_of(CUmodule module, const std::string& function) const;

  SharedLibrary library_;
  Bytes patches_;
  std::optional<Owned<void*>> notes_;
  std::size_t note_bytes_ = 0;
  std::optional<Owned<CUdeviceptr>> arena_;
  std::uint64_t arena_size_ = 0;
  bool stops_bad_accesses_ = false;
};

}  // namespace ptxstep
