#pragma once

#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/files.hpp"

namespace ptxstep {

/// Private files that appear in a folder together, or not at all. What else it holds is left alone.
class OutputFolder {
 public:
  OutputFolder(fs::path folder, bool overwrite);

  /// `name` is relative, and safe. Throws InputError if it would replace what it may not.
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
