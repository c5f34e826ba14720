#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/files.hpp"

namespace ptxstep {

/// A shared library that this process has loaded.
struct LoadedLibrary {
  fs::path path;
  std::span<char> memory;

  /// The first whose path contains `part`.
  static std::optional<LoadedLibrary> find(std::string_view part);

  /// Whether one of the calls that led this thread here was made in it.
  bool is_on_stack() const;

  /// The memory of each named symbol, which need not be exported. It is empty for one that the
  /// file does not list. Throws InputError.
  std::vector<std::span<char>> symbols(std::span<const std::string_view> names) const;
};

}  // namespace ptxstep
