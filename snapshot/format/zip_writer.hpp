#pragma once

#include <string>
#include <vector>

#include "snapshot/format/file_part.hpp"

namespace ptxstep {

struct FileToZip {
  std::string name;
  FilePart contents;
};

/// Writes a ZIP file of one folder, whose name ends in a slash, and the files in it. They are
/// stored as they are, and unzip as private to their owner. Returns the ZIP file's size.
std::uint64_t write_zip(File out, const std::string& folder, const std::vector<FileToZip>& files);

}  // namespace ptxstep
