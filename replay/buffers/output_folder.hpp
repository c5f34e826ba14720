#pragma once

#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/files.hpp"

namespace ptxstep {

/// Writes files that only their owner can read, and that appear in a folder together or not at all.
/// Other files in the folder are left alone.
class OutputFolder {
 public:
  OutputFolder(fs::path folder, bool overwrite);

  /// Throws InputError if writing `name` would replace something that must be kept. `name` must be
  /// a relative path that stays inside the folder.
  void check_way_is_clear(const fs::path& name) const;
  File create(const fs::path& name);
  void write(const fs::path& name, std::string_view text) { create(name).write(bytes_of(text)); }
  void write(const fs::path& name, const Blob& contents);

  /// Moves the files into place.
  void finish();

 private:
  fs::path folder_;
  bool overwrite_;
  std::optional<ScratchPath> made_folder_;
  std::optional<TemporaryFolder> staging_;
  std::vector<fs::path> names_;
};

}  // namespace ptxstep
