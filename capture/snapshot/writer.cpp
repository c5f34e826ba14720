#include "capture/snapshot/writer.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include <fcntl.h>
#include <sys/stat.h>

#include "capture/snapshot/journal.hpp"
#include "capture/snapshot/manifest.hpp"
#include "capture/snapshot/records.hpp"

namespace ptxstep {
namespace {

bool is_snapshot_file(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  return name.starts_with(manifest_file_name) || name == journal_file_name ||
         name == pack_file_name || name == index_file_name;
}

void make_empty_private_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error || ::chmod(folder.c_str(), 0700) != 0) {
    throw SystemError("{}: cannot create the snapshot: {}", folder.string(),
                      error ? error.message() : last_system_error());
  }
  for (const auto& entry : fs::directory_iterator(folder)) {
    fs::remove(entry);
  }
}

std::string time_now_in_utc() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace

void check_snapshot_destination(const fs::path& folder, bool overwrite) {
  std::error_code error;
  if (!fs::exists(folder, error) || (fs::is_directory(folder) && fs::is_empty(folder))) {
    return;
  }
  const bool is_snapshot =
      fs::is_directory(folder) &&
      std::all_of(fs::directory_iterator(folder), fs::directory_iterator(), is_snapshot_file);
  if (!is_snapshot) {
    throw InputError(
        "{}: it exists and holds something other than a snapshot, so it is never replaced",
        folder.string());
  }
  if (!overwrite) {
    throw InputError("{}: a snapshot already exists there; --force replaces it", folder.string());
  }
}

bool is_being_written(const fs::path& folder) {
  struct flock lock{.l_type = F_RDLCK};
  return ::fcntl(open_snapshot_file(folder, journal_file_name).descriptor(), F_GETLK, &lock) == 0 &&
         lock.l_type != F_UNLCK;
}

SnapshotWriter::SnapshotWriter(const fs::path& folder, Origin origin, bool overwrite)
    : folder_(fs::absolute(folder)) {
  check_snapshot_destination(folder, overwrite);
  make_empty_private_folder(folder);
  write_unfinished_manifest(folder);
  pack_ = ChunkPack::create(folder);
  journal_ = File::open(folder / journal_file_name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  // This kind of lock is not inherited by a fork, and goes when the process does.
  struct flock lock{.l_type = F_WRLCK};
  ::fcntl(journal_.descriptor(), F_SETLK, &lock);
  if (origin.created.empty()) {
    origin.created = time_now_in_utc();
  }
  append(journal_line(origin_record(origin)));
}

void SnapshotWriter::check_nothing_failed() const {
  if (is_torn_) {
    throw SystemError("{}: nothing more can be added, since a write failed", folder_.string());
  }
}

void SnapshotWriter::append(const std::string& line) {
  check_nothing_failed();
  is_torn_ = true;
  pack_->commit();
  journal_.write(bytes_of(line));
  is_torn_ = false;
}

void SnapshotWriter::add_launch(const Launch& launch, const Provenance& provenance) {
  if (!code_numbers_.contains(launch.code)) {
    append(journal_line(code_record(*launch.code, *pack_)));
    code_numbers_.emplace(launch.code, code_numbers_.size());
  }
  Json record = launch_record(launch, code_numbers_.at(launch.code), *pack_);
  record.update(provenance_keys(provenance));
  append(journal_line(record));
}

void SnapshotWriter::add_outcome(const Launch& launch, const Outcome& outcome) {
  append(journal_line(outcome_record(launch, outcome, *pack_)));
}

void SnapshotWriter::withdraw_launch() { append(journal_line({{"type", "withdrawal"}})); }

void SnapshotWriter::add_note(const std::string& text) {
  append(journal_line({{"type", "note"}, {"text", text}}));
}

void SnapshotWriter::add_remark(const std::string& text) {
  append(journal_line({{"type", "remark"}, {"text", text}}));
}

void SnapshotWriter::finish() {
  check_nothing_failed();
  mark_snapshot_finished(folder_);
}

Blob::Page SnapshotWriter::store_page(std::uint64_t index, ByteSpan bytes) {
  if (is_all_zero(bytes)) {
    return {.index = index};
  }
  const Digest id = digest_of(bytes);
  pack_->add(id, bytes);
  return {index, id, pack_};
}

}  // namespace ptxstep
