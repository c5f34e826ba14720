#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

namespace ptxstep {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    throw SystemError(::dlerror());
  }
}

void* SharedLibrary::find(const std::string& symbol) const {
  return ::dlsym(handle_, symbol.c_str());
}

fs::path SharedLibrary::path() const {
  const link_map* map = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

std::optional<fs::path> file_mapped_at(const void* address) {
  Dl_info info{};
  if (::dladdr(address, &info) == 0 || info.dli_fname == nullptr) {
    return std::nullopt;
  }
  return info.dli_fname;
}

}  // namespace ptxstep
