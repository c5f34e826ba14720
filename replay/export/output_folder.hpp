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
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// `name` is relative, and safe. Throws InputError if it would replace what it may not.
  File create(const fs::path& name);
  void write(const fs::path& name, std::string_view text) { create(name).write(bytes_of(text)); }
  void write(const fs::path& name, const Blob& contents);

  /// Moves the files into place.
  void finish();

 private:
  void check_way_is_clear(const fs::path& name) const;

  fs::path folder_;
  bool overwrite_;
  bool made_folder_ = false;
  fs::path staging_;
  std::vector<fs::path> names_;
};

}  // namespace ptxstep
