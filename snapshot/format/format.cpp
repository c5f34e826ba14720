#include "snapshot/format/format.hpp"

namespace ptxstep {

File open_snapshot_file(const fs::path& folder, const char* name) {
  const fs::path path = folder / name;
  std::error_code error;
  const fs::file_type type = fs::symlink_status(path, error).type();
  if (type == fs::file_type::not_found) {
    throw CorruptSnapshotError(path.string(), "this file is missing");
  }
  if (!error && type != fs::file_type::regular) {
    throw CorruptSnapshotError(path.string(), "this is not a plain file");
  }
  return File::open_for_reading(path);
}

}  // namespace ptxstep
