#include "snapshot/format/writer.hpp"

#include <array>
#include <ctime>

#include <fcntl.h>

#include "snapshot/format/journal.hpp"
#include "snapshot/format/manifest.hpp"
#include "snapshot/format/records.hpp"

namespace ptxstep {
namespace {

std::string time_now_in_utc() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace

SnapshotWriter::SnapshotWriter(const fs::path& folder, Origin origin, bool overwrite,
                               IfUnfinished if_unfinished)
    : folder_(fs::absolute(folder)), destination_(folder, overwrite, if_unfinished) {
  write_unfinished_manifest(current_folder());
  pack_ = ChunkPack::create(current_folder());
  journal_ =
      File::open(current_folder() / journal_file_name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  if (origin.created.empty()) {
    origin.created = time_now_in_utc();
  }
  append(journal_line(origin_record(origin)));
}

void SnapshotWriter::check_nothing_failed() const {
  if (is_torn_) {
    throw SystemError("{}: nothing more can be added, since a write failed",
                      current_folder().string());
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
  if (launch.op && !operator_ids_.contains(launch.op->id)) {
    update_operator(*launch.op);
  }
  Json record = launch_record(launch, code_numbers_.at(launch.code), *pack_);
  record.update(provenance_keys(provenance));
  append(journal_line(record));
}

void SnapshotWriter::add_outcome(const Launch& launch, const Outcome& outcome) {
  append(journal_line(outcome_record(launch, outcome, *pack_)));
}

void SnapshotWriter::update_operator(const Operator& step) {
  append(journal_line(operator_record(step)));
  operator_ids_.insert(step.id);
}

void SnapshotWriter::add_fingerprinted(const FingerprintedOperator& step) {
  append(journal_line(fingerprinted_record(step)));
}

void SnapshotWriter::add_fingerprints(std::span<const Fingerprint> batch) {
  append(journal_line(fingerprints_record(batch, *pack_)));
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
  mark_snapshot_finished(current_folder());
  destination_.commit();
}

void SnapshotWriter::leave_unfinished() {
  check_nothing_failed();
  destination_.commit();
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
