#include "snapshot/format/packing.hpp"

#include "base/text.hpp"
#include "snapshot/format/format.hpp"
#include "snapshot/format/snapshot_files.hpp"
#include "snapshot/format/zip.hpp"

namespace ptxstep {
namespace {

bool is_packed_snapshot_or_empty(const fs::path& file) {
  try {
    return fs::is_regular_file(file) &&
           (fs::is_empty(file) || SnapshotFiles(file).has(manifest_file_name));
  } catch (const InputError&) {
    return false;
  }
}

/// Returns the name of the folder that unzipping creates, which must differ from the file's name.
std::string unzipped_folder_name(const fs::path& file) {
  std::string name = printable(file.stem().string());
  std::ranges::replace(name, '\\', '_');
  if (name.find_first_not_of('.') == std::string::npos) {
    name = "snapshot";
  }
  return name + (file.has_extension() ? "/" : ".snap/");
}

std::vector<ZipMember> members_to_pack(const SnapshotFiles& files) {
  std::vector<ZipMember> members;
  // Files go in the reverse of the writer's order, so a growing snapshot still packs consistently.
  for (const char* name :
       {manifest_file_name, journal_file_name, index_file_name, pack_file_name}) {
    if (files.has(name)) {
      members.push_back({name, files.open(name)});
    }
  }
  return members;
}

}  // namespace

fs::path default_packed_path(const fs::path& snapshot) {
  fs::path path = snapshot.lexically_normal();
  path = path.has_filename() ? path : path.parent_path();
  if (is_among(path.filename().string(), {".", ".."})) {
    path = fs::weakly_canonical(path);
  }
  return path += ".zip";
}

void check_packed_destination(const fs::path& file, bool overwrite) {
  std::error_code error;
  if (!file.has_filename() || fs::is_directory(file, error)) {
    throw InputError("{}: it names a folder, and a packed snapshot is a file", file.string());
  }
  if (file.has_parent_path() && !fs::is_directory(file.parent_path(), error)) {
    throw InputError("{}: there is no folder {}", file.string(), file.parent_path().string());
  }
  if (!fs::exists(fs::symlink_status(file, error))) {
    return;
  }
  if (!is_packed_snapshot_or_empty(file)) {
    throw InputError("{}: it exists and is not a packed snapshot, so it is never replaced",
                     file.string());
  }
  if (!overwrite) {
    throw InputError("{}: it already exists; --force replaces it", file.string());
  }
}

std::uint64_t pack_snapshot(const Snapshot& snapshot, const fs::path& file, bool overwrite) {
  check_is_another_folder(file, snapshot);
  check_packed_destination(file, overwrite);
  snapshot.verify();
  // libzip writes under a name of its own choice. In this folder, an interrupt leaves nothing
  // behind.
  const TemporaryFolder partial(file.string() + ".partial.");
  const fs::path made = partial / "snapshot.zip";
  write_zip(made, file, unzipped_folder_name(file),
            members_to_pack(SnapshotFiles(snapshot.folder())));
  fs::permissions(made, fs::perms::owner_read | fs::perms::owner_write);
  // Another process may have created the file meanwhile.
  check_packed_destination(file, overwrite);
  fs::rename(made, file);
  return fs::file_size(file);
}

}  // namespace ptxstep
