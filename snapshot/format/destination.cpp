#include "snapshot/format/destination.hpp"

#include <algorithm>
#include <cerrno>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "snapshot/format/format.hpp"

namespace ptxstep {
namespace {

bool is_snapshot_file(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  const bool is_partial_manifest =
      name.starts_with(manifest_file_name) && name.ends_with(".partial");
  return !entry.is_directory() &&
         (name == manifest_file_name || name == journal_file_name || name == pack_file_name ||
          name == index_file_name || is_partial_manifest);
}

bool holds_only_snapshot_files(const fs::path& folder) {
  return fs::is_directory(folder) &&
         std::all_of(fs::directory_iterator(folder), fs::directory_iterator(), is_snapshot_file);
}

/// Whether the folder has anything but an empty pack file, which is all that locking it creates.
bool holds_a_recording(const fs::path& folder) {
  return std::any_of(fs::directory_iterator(folder), fs::directory_iterator(),
                     [](const fs::directory_entry& entry) {
                       return entry.path().filename() != pack_file_name || !fs::is_empty(entry);
                     });
}

[[noreturn]] void refuse_live_snapshot(const fs::path& folder) {
  throw InputError(
      "{}: another process is writing a snapshot there; wait for it, or choose another name",
      folder.string());
}

[[noreturn]] void refuse_unasked_replacement(const fs::path& folder) {
  throw InputError("{}: a snapshot already exists there; --force replaces it", folder.string());
}

[[noreturn]] void refuse_to_create_snapshot(const fs::path& folder, const std::string& cause) {
  throw SystemError("{}: cannot create the snapshot: {}", folder.string(), cause);
}

/// Takes an open file description lock, which also excludes this process's other writers and ends
/// with the process. Network file systems honour such locks on files, but not on folders.
File lock_snapshot(const fs::path& folder) {
  File pack = File::open(folder / pack_file_name, O_RDWR | O_CREAT | O_NOFOLLOW);
  struct flock lock{.l_type = F_WRLCK};
  const bool is_taken =
      ::fcntl(pack.descriptor(), F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);
  // The lock's previous holder may have replaced the snapshot since the pack was opened.
  struct stat opened{};
  struct stat named{};
  if (is_taken || ::fstat(pack.descriptor(), &opened) != 0 ||
      ::stat(pack.path().c_str(), &named) != 0 || opened.st_ino != named.st_ino) {
    refuse_live_snapshot(folder);
  }
  return pack;
}

/// Syncs the new snapshot to disk. Otherwise a power cut could lose both the old and the new.
void sync_snapshot(const fs::path& folder) {
  for (const char* name :
       {manifest_file_name, journal_file_name, pack_file_name, index_file_name}) {
    if (const File file = open_snapshot_file(folder, name); ::fsync(file.descriptor()) != 0) {
      throw SystemError("{}: cannot write it: {}", file.path().string(), last_system_error());
    }
  }
}

/// Creates a folder named `folder` plus `suffix`, followed by a number if that name is taken.
fs::path make_folder_beside(const fs::path& folder, std::string_view suffix) {
  for (int number = 1;; ++number) {
    fs::path beside =
        fmt::format("{}{}{}", folder.string(), suffix, number == 1 ? "" : std::to_string(number));
    if (::mkdir(beside.c_str(), 0700) == 0) {
      return beside;
    }
    if (errno != EEXIST) {
      refuse_to_create_snapshot(beside, last_system_error());
    }
  }
}

}  // namespace

void check_snapshot_destination(const fs::path& folder, bool overwrite) {
  if (std::error_code error; !fs::exists(folder, error)) {
    return;
  }
  if (!holds_only_snapshot_files(folder)) {
    throw InputError(
        "{}: it exists and holds something other than a snapshot, so it is never replaced",
        folder.string());
  }
  if (is_being_written(folder)) {
    refuse_live_snapshot(folder);
  }
  if (!overwrite && holds_a_recording(folder)) {
    refuse_unasked_replacement(folder);
  }
}

bool is_being_written(const fs::path& folder) {
  const fs::path path = folder / pack_file_name;
  const File pack(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), path);
  struct flock lock{.l_type = F_RDLCK};
  return ::fcntl(pack.descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

SnapshotDestination::SnapshotDestination(const fs::path& folder, bool overwrite,
                                         IfUnfinished if_unfinished) {
  check_snapshot_destination(folder, overwrite);
  const BlockedSignals until_it_is_claimed;
  std::error_code error;
  bool is_own_folder = fs::create_directories(folder, error);
  if (error) {
    refuse_to_create_snapshot(folder, error.message());
  }
  // Resolve symbolic links, so that a link to the snapshot still works after it is replaced.
  final_ = folder_ = fs::canonical(folder);
  lock_on_final_ = lock_snapshot(folder);
  if (holds_a_recording(final_)) {
    if (!overwrite) {
      refuse_unasked_replacement(folder);
    }
    folder_ = make_folder_beside(final_, ".unfinished");
    is_own_folder = true;
    lock_on_replacement_ = lock_snapshot(folder_);
  } else if (::chmod(folder_.c_str(), 0700) != 0) {
    refuse_to_create_snapshot(folder, last_system_error());
  }
  if (if_unfinished == IfUnfinished::Remove) {
    remove_unless_committed(is_own_folder);
  }
}

void SnapshotDestination::remove_unless_committed(bool is_own_folder) {
  if (is_own_folder) {
    scratch_folder_.emplace(folder_, ScratchPath::Removal::IfEmpty);
  }
  for (const char* name :
       {manifest_file_name, journal_file_name, pack_file_name, index_file_name}) {
    scratch_files_.emplace_back(folder_ / name);
  }
}

void SnapshotDestination::commit() {
  if (folder_ != final_) {
    sync_snapshot(folder_);
  }
  const BlockedSignals until_it_is_in_place;
  std::ranges::for_each(scratch_files_, &ScratchPath::keep);
  if (scratch_folder_) {
    scratch_folder_->keep();
  }
  if (folder_ != final_) {
    replace_old_snapshot();
  }
  lock_on_final_ = {};
  lock_on_replacement_ = {};
}

/// Network file systems cannot exchange two names atomically. Between the two renames here, both
/// snapshots are complete and visible.
void SnapshotDestination::replace_old_snapshot() {
  const auto give_up = [&](const std::string& cause) {
    return SystemError("{}: cannot replace it: {}; the new snapshot is whole, in {}",
                       final_.string(), cause, folder_.string());
  };
  if (!holds_only_snapshot_files(final_)) {
    throw give_up("it has come to hold something other than a snapshot");
  }
  const fs::path old = make_folder_beside(final_, ".replaced");
  std::error_code error;
  std::error_code ignored;
  fs::rename(final_, old, error);
  if (error) {
    fs::remove(old, ignored);
    throw give_up(error.message());
  }
  fs::rename(folder_, final_, error);
  if (error) {
    fs::rename(old, final_, ignored);
    throw give_up(error.message());
  }
  folder_ = final_;
  lock_on_final_ = {};
  fs::remove_all(old, ignored);
}

}  // namespace ptxstep
