#include "snapshot/format/snapshot.hpp"

#include "base/escape.hpp"
#include "base/text.hpp"
#include "snapshot/format/journal.hpp"
#include "snapshot/format/manifest.hpp"
#include "snapshot/format/records.hpp"
#include "snapshot/format/writer.hpp"
#include "snapshot/model/margin_writes.hpp"

namespace ptxstep {
namespace {

/// Up to this size all data is verified on opening; beyond it, each chunk when it is read.
constexpr std::uint64_t largest_pack_verified_on_opening = 64 * mib;

void check_file_size(const FilePart& file, std::uint64_t expected) {
  if (const std::uint64_t actual = file.size(); actual != expected) {
    throw CorruptSnapshotError(file.path().string(),
                               fmt::format("this file has {} bytes, but {} says that it had {}",
                                           actual, manifest_file_name, expected));
  }
}

}  // namespace

struct Snapshot::Contents {
  struct LaunchEntries {
    JournalEntry launch;
    std::optional<JournalEntry> outcome;
  };

  fs::path folder;
  bool finished = false;
  FilePart journal;
  std::shared_ptr<const ChunkPack> pack;
  BlobTreeReader trees{nullptr};
  Origin origin;
  std::vector<std::string> notes;
  std::vector<std::string> remarks;
  std::vector<LaunchEntries> launches;
  std::vector<JournalEntry> code_entries;
  std::vector<JournalEntry> fingerprinted_entries;
  std::vector<JournalEntry> fingerprint_entries;
  std::map<std::uint64_t, std::shared_ptr<const Code>> codes;
  std::map<std::uint64_t, JournalEntry> operator_entries;  ///< The last record of each.
  std::shared_ptr<const Operator> recent_operator;

  std::string place(const JournalEntry& entry) const {
    return fmt::format("{}:{}", journal.path().string(), entry.line);
  }

  template <typename Convert>
  auto read(const JournalEntry& entry, const Convert& convert) const {
    return blaming_the_snapshot(place(entry), [&] { return convert(read_record(journal, entry)); });
  }

  /// Records of unknown types come from later versions, and are safe to skip.
  void take(const JournalEntry& entry) {
    if (entry.type == "origin") {
      origin = read(entry, origin_from);
    } else if (entry.type == "note" || entry.type == "remark") {
      (entry.type == "note" ? notes : remarks).push_back(read(entry, [](const Json& record) {
        return record.at("text").get<std::string>();
      }));
    } else if (entry.type == "code") {
      code_entries.push_back(entry);
    } else if (entry.type == "fingerprinted") {
      fingerprinted_entries.push_back(entry);
    } else if (entry.type == "fingerprints") {
      fingerprint_entries.push_back(entry);
    } else if (entry.type == "operator") {
      const auto id =
          read(entry, [](const Json& record) { return unsigned_from(record.at("id")); });
      operator_entries.insert_or_assign(id, entry);
    } else if (entry.type == "launch") {
      launches.push_back({entry});
    } else if (entry.type == "outcome" || entry.type == "withdrawal") {
      if (launches.empty() || launches.back().outcome) {
        throw CorruptSnapshotError(place(entry), "no launch comes before this record");
      }
      launches.back().outcome = entry;
      if (entry.type == "withdrawal") {
        launches.pop_back();
      }
    }
  }

  std::shared_ptr<const Code> code(std::uint64_t number) {
    if (number >= code_entries.size()) {
      throw InputError("there is no code record {}", number);
    }
    std::shared_ptr<const Code>& loaded = codes[number];
    if (!loaded) {
      loaded = read(code_entries[number], [&](const Json& record) {
        return std::make_shared<const Code>(code_from(record, trees));
      });
    }
    return loaded;
  }

  std::shared_ptr<const Operator> operator_with(std::uint64_t id) {
    if (!operator_entries.contains(id)) {
      throw InputError("there is no operator record {}", id);
    }
    if (!recent_operator || recent_operator->id != id) {
      recent_operator = read(operator_entries.at(id), [](const Json& record) {
        return std::make_shared<const Operator>(record.get<Operator>());
      });
    }
    return recent_operator;
  }
};

Snapshot::Snapshot(const fs::path& folder) : contents_(std::make_unique<Contents>()) {
  Contents& contents = *contents_;
  contents.folder = folder;
  const SnapshotFiles files(folder);
  const std::optional<SnapshotFileSizes> sizes = read_manifest(files);
  contents.finished = sizes.has_value();
  // The journal is the last file that a writer creates.
  if (!sizes && !files.has(journal_file_name)) {
    return;
  }
  contents.journal = files.open(journal_file_name);
  FilePart pack = files.open(pack_file_name);
  FilePart index = files.open(index_file_name);
  if (sizes) {
    check_file_size(contents.journal, sizes->journal);
    check_file_size(pack, sizes->pack);
    check_file_size(index, sizes->index);
  }
  // Read the journal before the index: a live writer commits chunks before any record names them.
  const std::vector<JournalEntry> entries = scan_journal(contents.journal, contents.finished);
  contents.pack = ChunkPack::open(std::move(pack), std::move(index));
  contents.trees = BlobTreeReader(contents.pack);
  if (contents.pack->pack_size() <= largest_pack_verified_on_opening) {
    contents.pack->verify();
  }
  for (const JournalEntry& entry : entries) {
    contents.take(entry);
  }
}

Snapshot::Snapshot(const fs::path& folder, const fs::path& made_from) : Snapshot(folder) {
  contents_->folder = made_from;
}

Snapshot::Snapshot(Snapshot&& other) noexcept = default;
Snapshot::~Snapshot() = default;

const fs::path& Snapshot::folder() const { return contents_->folder; }
std::string Snapshot::name() const { return escape_line_breaks(folder().string()); }
const Origin& Snapshot::origin() const { return contents_->origin; }
const std::vector<std::string>& Snapshot::notes() const { return contents_->notes; }
const std::vector<std::string>& Snapshot::remarks() const { return contents_->remarks; }
bool Snapshot::is_finished() const { return contents_->finished; }
std::size_t Snapshot::size() const { return contents_->launches.size(); }
bool Snapshot::has_operators() const { return !contents_->operator_entries.empty(); }

std::string Snapshot::unfinished_message() const {
  const bool was_running = size() != 0 && !contents_->launches.back().outcome;
  return fmt::format("{}: the snapshot is unfinished: its recording stopped after {}{}", name(),
                     counted(size() - (was_running ? 1 : 0), "whole launch", "whole launches"),
                     was_running ? " and the inputs of one more" : "");
}

RecordedLaunch Snapshot::at(std::size_t index) const {
  Contents& contents = *contents_;
  const Contents::LaunchEntries& entries = contents.launches.at(index);
  RecordedLaunch recorded = contents.read(entries.launch, [&](const Json& record) {
    RecordedLaunch read{
        .launch =
            launch_from(record, contents.code(unsigned_from(record.at("code"))), contents.trees)};
    read.launch.number = index;
    read.launch.recorded_architecture = origin().device.architecture;
    read.launch.recorded_multiprocessors = origin().device.multiprocessors;
    if (record.contains("operator")) {
      read.launch.op = contents.operator_with(unsigned_from(record.at("operator")));
    }
    read.provenance = provenance_from(record);
    return read;
  });
  if (entries.outcome) {
    recorded.outcome = contents.read(*entries.outcome, [&](const Json& record) {
      return outcome_from(record, recorded.launch, contents.trees);
    });
    recorded.outcome->is_printed_known = origin().command != "capture";
    add_margin_writes(recorded.launch, *recorded.outcome);
  }
  return recorded;
}

std::vector<FingerprintedOperator> Snapshot::fingerprinted_operators() const {
  std::vector<FingerprintedOperator> operators;
  for (const JournalEntry& entry : contents_->fingerprinted_entries) {
    operators.push_back(contents_->read(entry, fingerprinted_from));
  }
  return operators;
}

std::size_t Snapshot::fingerprint_batches() const { return contents_->fingerprint_entries.size(); }

std::vector<Fingerprint> Snapshot::fingerprints(std::size_t batch) const {
  return contents_->read(contents_->fingerprint_entries.at(batch), [&](const Json& record) {
    return fingerprints_from(record, contents_->trees);
  });
}

void Snapshot::verify() const {
  if (contents_->pack) {
    contents_->pack->verify();
  }
  for (std::size_t index = 0; index < size(); ++index) {
    at(index);
  }
  fingerprinted_operators();
  for (std::size_t batch = 0; batch < fingerprint_batches(); ++batch) {
    fingerprints(batch);
  }
}

void check_is_another_folder(const fs::path& destination, const Snapshot& source) {
  std::error_code does_not_exist;
  if (fs::equivalent(destination, source.folder(), does_not_exist)) {
    throw InputError("{}: a snapshot cannot be replaced while it is being read",
                     destination.string());
  }
}

void copy_snapshot(const Snapshot& snapshot, const fs::path& folder, bool overwrite) {
  check_is_another_folder(folder, snapshot);
  SnapshotWriter writer(folder, snapshot.origin(), overwrite, IfUnfinished::Remove);
  for (const std::string& note : snapshot.notes()) {
    writer.add_note(note);
  }
  for (const std::string& remark : snapshot.remarks()) {
    writer.add_remark(remark);
  }
  for (std::size_t index = 0; index < snapshot.size(); ++index) {
    const RecordedLaunch recorded = snapshot.at(index);
    writer.add_launch(recorded.launch, recorded.provenance);
    if (recorded.outcome) {
      writer.add_outcome(recorded.launch, *recorded.outcome);
    }
  }
  for (const FingerprintedOperator& each : snapshot.fingerprinted_operators()) {
    writer.add_fingerprinted(each);
  }
  for (std::size_t batch = 0; batch < snapshot.fingerprint_batches(); ++batch) {
    writer.add_fingerprints(snapshot.fingerprints(batch));
  }
  if (snapshot.is_finished()) {
    writer.finish();
  } else {
    writer.leave_unfinished();
  }
}

}  // namespace ptxstep
