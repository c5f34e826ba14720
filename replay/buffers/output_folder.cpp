#include "replay/buffers/output_folder.hpp"

#include <fcntl.h>

namespace ptxstep {
namespace {

/// Returns whether the folder had to be created.
bool make_private_folders(const fs::path& folder) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (is_new) {
    fs::permissions(folder, fs::perms::owner_all, error);
  }
  if (error) {
    throw InputError("{}: cannot create the folder: {}", folder.string(), error.message());
  }
  return is_new;
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, bool overwrite)
    : folder_(std::move(folder)), overwrite_(overwrite) {
  const BlockedSignals until_it_is_listed;
  if (make_private_folders(folder_)) {
    made_folder_.emplace(folder_, ScratchPath::Removal::IfEmpty);
  }
  // The staging folder is not hidden, because SIGKILL leaves it behind for the user to remove.
  staging_.emplace(folder_ / "partial-");
}

void OutputFolder::check_way_is_clear(const fs::path& name) const {
  for (fs::path parent = name.parent_path(); !parent.empty(); parent = parent.parent_path()) {
    const fs::file_status status = fs::symlink_status(folder_ / parent);
    if (fs::exists(status) && !fs::is_directory(status)) {
      throw InputError("{}: it is in the way of a folder", (folder_ / parent).string());
    }
  }
  const fs::path path = folder_ / name;
  const fs::file_status status = fs::symlink_status(path);
  if (fs::is_directory(status)) {
    throw InputError("{}: it is a folder, so it is never replaced", path.string());
  }
  if (fs::exists(status) && !overwrite_) {
    throw InputError("{}: it already exists; --force replaces it", path.string());
  }
}

File OutputFolder::create(const fs::path& name) {
  check_way_is_clear(name);
  const File staged =
      File::open(*staging_ / std::to_string(names_.size()), O_WRONLY | O_CREAT | O_EXCL);
  names_.push_back(name);
  // Messages give the name that the user expects.
  return {::fcntl(staged.descriptor(), F_DUPFD_CLOEXEC, 0), folder_ / name};
}

void OutputFolder::write(const fs::path& name, const Blob& contents) {
  const File file = create(name);
  for (std::uint64_t page = 0; page < contents.page_count(); ++page) {
    file.write(contents.read_page(page));
  }
}

void OutputFolder::finish() {
  // Another job may have taken a name meanwhile.
  for (const fs::path& name : names_) {
    check_way_is_clear(name);
  }
  const BlockedSignals until_all_are_in_place;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const fs::path path = folder_ / names_[i];
    make_private_folders(path.parent_path());
    fs::rename(*staging_ / std::to_string(i), path);
  }
  if (made_folder_) {
    made_folder_->keep();
  }
}

}  // namespace ptxstep
