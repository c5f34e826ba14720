// cuInit, which lets a tool into the process.

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include <dlfcn.h>

#include "tests/stand_in/driver/entry.hpp"

namespace ptxstep::stand_in {
namespace {

/// A tool takes the CUPTI that the process has, before it looks for the toolkit's.
void load_own_cupti() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<const void*>(&stand_in_tracing), &self);
  const std::filesystem::path cupti =
      std::filesystem::path(self.dli_fname)
          .replace_filename("libcupti.so." + std::to_string(CUDA_VERSION / 1000));
  if (::dlopen(cupti.c_str(), RTLD_NOW) == nullptr) {
    give_up(::dlerror());
  }
}

void inject_tool() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (path == nullptr || *path == '\0') {
    return;
  }
  load_own_cupti();
  void* tool = ::dlopen(path, RTLD_NOW);
  void* initialize = tool != nullptr ? ::dlsym(tool, "InitializeInjection") : nullptr;
  if (initialize == nullptr) {
    give_up(::dlerror());
  }
  reinterpret_cast<int (*)()>(initialize)();
}

}  // namespace

DRIVER_FUNCTION(cuInit, 1) {
  require(call.Flags == 0);
  // The tool may call this too.
  const std::scoped_lock lock(the<std::recursive_mutex>());
  static bool has_begun = false;
  if (!std::exchange(has_begun, true)) {
    inject_tool();
    mark_initialized();
  }
}

DRIVER_FUNCTION(cuDriverGetVersion, 1) { *call.driverVersion = CUDA_VERSION; }

}  // namespace ptxstep::stand_in
