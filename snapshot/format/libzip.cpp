#include "snapshot/format/libzip.hpp"

#include "base/own_files.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

/// The build lists the sonames of libzip and of the libraries that it needs, with libzip's last.
SharedLibrary load_own_libzip(const fs::path& folder) {
  std::optional<SharedLibrary> library;
  for (const std::string_view name : split(PTXSTEP_LIBZIP_FILES, ':')) {
    try {
      library.emplace(std::string(name));
    } catch (const SystemError&) {
      library.emplace(folder / name);
    }
  }
  return *library;
}

}  // namespace

SharedLibrary load_libzip() {
  try {
    return SharedLibrary(std::string(split(PTXSTEP_LIBZIP_FILES, ':').back()));
  } catch (const SystemError& error) {
    const auto prefix = own_prefix();
    if (!prefix || !fs::exists(*prefix / PTXSTEP_LIBZIP_FOLDER)) {
      throw SystemError("packed snapshots need libzip; install it, or use a snapshot's folder: {}",
                        error.what());
    }
    return load_own_libzip(*prefix / PTXSTEP_LIBZIP_FOLDER);
  }
}

const Libzip& libzip() {
  static const Libzip functions;
  return functions;
}

}  // namespace ptxstep
