#pragma once

#include <string>

#include "base/files.hpp"

/// A function's name after CUDA's headers have given it its version suffix.
#define PTXSTEP_SYMBOL_NAME(function) PTXSTEP_QUOTE(function)
#define PTXSTEP_QUOTE(text) #text

namespace ptxstep {

/// A library loaded at run time. It is never unloaded: CUDA's libraries do not survive that.
class SharedLibrary {
 public:
  /// Throws SystemError with the loader's reason.
  explicit SharedLibrary(const std::string& name);

  /// Null if the library lacks it.
  void* find(const std::string& symbol) const;
  fs::path path() const;

  template <typename Function>
  Function* require(const std::string& symbol) const {
    void* address = find(symbol);
    if (address == nullptr) {
      throw SystemError("{} has no function {}: it is too old", path().string(), symbol);
    }
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

/// The file that holds the code or data at `address`, or nothing if it is heap or stack.
std::optional<fs::path> file_mapped_at(const void* address);

}  // namespace ptxstep
