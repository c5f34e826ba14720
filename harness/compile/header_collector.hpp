#pragma once

#include <vector>

#include "base/files.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// The size limit of a CUDA C++ file or a header.
constexpr std::uint64_t max_source_bytes = 128 * mib;

/// Reads a user's headers into a Source. NVRTC is never shown the user's folders, so a Source holds
/// every file that the compiler saw: the cache key is exact and the snapshot needs nothing else.
class HeaderCollector {
 public:
  /// Headers are named by their path from `main_folder`.
  HeaderCollector(const fs::path& main_folder, std::vector<fs::path> include_folders);

  /// Adds the pre-includes, and all that they and the main file include, directly or not.
  void collect(Source& source, const std::vector<std::string>& pre_includes) const;

  /// Adds a header that no `#include` spells out, under the name that the compiler will ask for.
  /// Returns false if it cannot be found or is already there.
  bool add_by_name(Source& source, const std::string& name) const;

  /// Adds a header that `#include MACRO` names, if it can be found. `file` is the including file: 0
  /// for the main file, or a header's number counting from 1.
  void add_include(Source& source, std::size_t file, const std::string& spelling) const;

 private:
  std::optional<fs::path> resolve(const std::string& name, const fs::path* own_folder) const;
  /// Adds the headers that `text` includes, and returns the map for SourceFile::includes.
  std::map<std::string, std::string> add_includes_of(Source& source, const std::string& text,
                                                     const fs::path& folder, int depth) const;
  void add_header(Source& source, const std::string& name, const fs::path& path, int depth) const;

  fs::path main_folder_;
  std::vector<fs::path> include_folders_;
};

}  // namespace ptxstep
