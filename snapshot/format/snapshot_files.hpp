#pragma once

#include <map>
#include <optional>
#include <string>

#include "snapshot/format/zip.hpp"

namespace ptxstep {

/// The four files of a snapshot, whether they lie in a folder or in its packed form.
class SnapshotFiles {
 public:
  /// Throws InputError if there is no snapshot at `path`, or its ZIP file cannot be read.
  explicit SnapshotFiles(const fs::path& path);

  const fs::path& path() const { return path_; }
  bool has(const char* name) const;
  /// Throws InputError if the file is missing or damaged.
  FilePart open(const char* name) const;

 private:
  void find_members();

  fs::path path_;
  std::optional<ZipReader> archive_;
  std::map<std::string, std::size_t> members_;  // Each file's index in the archive.
};

}  // namespace ptxstep
