#include "snapshot/format/snapshot_files.hpp"

#include <array>
#include <set>

#include "base/text.hpp"
#include "snapshot/format/format.hpp"

namespace ptxstep {
namespace {

void require_snapshot_folder(const fs::path& folder) {
  std::error_code error;
  const auto holds = [&](const char* name) {
    return fs::exists(fs::symlink_status(folder / name, error));
  };
  if (!holds(manifest_file_name) && !holds(journal_file_name)) {
    const bool denied = error == std::errc::permission_denied;
    throw InputError("{}: {}", folder.string(),
                     denied ? "cannot read it: a snapshot is created readable by its owner alone"
                            : "this folder is not a snapshot: it has no snapshot.json");
  }
}

bool is_snapshot_file_name(std::string_view name) {
  return is_among(name, {manifest_file_name, journal_file_name, pack_file_name, index_file_name});
}

bool starts_like_another_archive(std::string_view start) {
  constexpr std::array<std::string_view, 6> gzip_xz_bzip2_zstd_7z_rar{
      "\x1f\x8b", "\3757zXZ", "BZh", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!"};
  constexpr std::size_t tar_signature_offset = 257;
  return start.substr(std::min(tar_signature_offset, start.size())).starts_with("ustar") ||
         std::ranges::any_of(gzip_xz_bzip2_zstd_7z_rar, [&](std::string_view signature) {
           return start.starts_with(signature);
         });
}

std::string_view why_it_is_no_snapshot(const fs::path& path, std::string_view start) {
  if (start.empty()) {
    return "it is empty";
  }
  if (is_snapshot_file_name(path.filename().string())) {
    return "it is one of a snapshot's four files; give their folder";
  }
  if (to_lower(path.extension().string()).starts_with(".json")) {
    return "if it is a spec, `ptxstep run SPEC -o SNAP` makes a snapshot of it";
  }
  if (starts_like_another_archive(start)) {
    return "it is an archive, but not a ZIP file; unpack it and open the folder";
  }
  return "a snapshot is a folder, or the ZIP file that `ptxstep pack` makes of one";
}

ZipReader open_packed_snapshot(const fs::path& path) {
  File file = File::open_for_reading(path);
  Bytes start(std::min(file.size(), kib));
  file.read_at(0, start);
  if (start.empty() || !starts_like_a_zip(start)) {
    throw InputError("{}: this file is not a snapshot: {}", path.string(),
                     why_it_is_no_snapshot(path, text_of(start)));
  }
  return ZipReader(std::move(file));
}

}  // namespace

SnapshotFiles::SnapshotFiles(const fs::path& path) : path_(path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type == fs::file_type::not_found) {
    throw InputError("{}: the snapshot is missing: there is no such folder or file", path.string());
  }
  if (type == fs::file_type::directory || error) {
    require_snapshot_folder(path);
  } else if (type == fs::file_type::regular) {
    archive_.emplace(open_packed_snapshot(path));
    find_members();
  } else {
    throw InputError("{}: a snapshot cannot be read from a pipe or a device; save it in a file",
                     path.string());
  }
}

/// The snapshot may lie in any folder of the ZIP file, with other things beside it.
void SnapshotFiles::find_members() {
  std::set<std::string> folders;
  bool has_twins = false;
  const std::vector<std::string> members = archive_->names();
  for (std::size_t i = 0; i < members.size(); ++i) {
    const std::size_t folder_length = members[i].rfind('/') + 1;
    const std::string name = members[i].substr(folder_length);
    if (is_snapshot_file_name(name)) {
      folders.insert(members[i].substr(0, folder_length));
      has_twins = !members_.emplace(name, i).second || has_twins;
    }
  }
  if (folders.empty()) {
    throw InputError("{}: this ZIP file is not a snapshot: it has no snapshot.json",
                     path_.string());
  }
  if (folders.size() > 1 && has_twins) {
    std::vector<std::string> names;
    std::ranges::transform(folders, std::back_inserter(names), excerpt);
    throw InputError("{}: this ZIP file holds {} snapshots ({}); unzip it and open one of them",
                     path_.string(), folders.size(), join_at_most(names, ", ", 4));
  }
  if (folders.size() > 1 || has_twins) {
    throw InputError("{}: the packed snapshot is damaged: {}", path_.string(),
                     has_twins ? "it lists a file twice" : "its files are not in one folder");
  }
}

bool SnapshotFiles::has(const char* name) const {
  return archive_ ? members_.contains(name) : fs::exists(path_ / name);
}

FilePart SnapshotFiles::open(const char* name) const {
  if (!archive_) {
    return FilePart(open_snapshot_file(path_, name));
  }
  const auto found = members_.find(name);
  if (found == members_.end()) {
    throw CorruptSnapshotError((path_ / name).string(), "this file is missing");
  }
  // The pack's CRC is not checked: it may be huge, and each chunk has its own checksum.
  const bool is_pack = found->first == pack_file_name;
  return archive_->open(found->second, is_pack ? ZipReader::Crc::Skip : ZipReader::Crc::Check);
}

}  // namespace ptxstep
