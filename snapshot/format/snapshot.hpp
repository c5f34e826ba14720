#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "snapshot/format/origin.hpp"
#include "snapshot/model/fingerprint.hpp"
#include "snapshot/model/outcome.hpp"
#include "snapshot/model/provenance.hpp"

namespace ptxstep {

/// The note of a snapshot whose results come from chosen blocks.
constexpr const char* some_blocks_note = "only some blocks of each launch ran";

struct RecordedLaunch {
  Launch launch;
  /// Absent if the recording stopped while the kernel ran.
  std::optional<Outcome> outcome;
  Provenance provenance;
};

/// A snapshot opened for reading. Launches are read when asked for, and their memory when used.
class Snapshot {
 public:
  /// Throws InputError for a snapshot that is missing, corrupt or too new.
  explicit Snapshot(const fs::path& folder);
  /// Opens a snapshot that goes by the path of the file it was `made_from`. `folder` may be deleted
  /// once the snapshot is open.
  Snapshot(const fs::path& folder, const fs::path& made_from);
  Snapshot(Snapshot&& other) noexcept;
  ~Snapshot();

  const fs::path& folder() const;
  /// The snapshot's path with line breaks escaped, for messages.
  std::string name() const;
  const Origin& origin() const;
  /// Notes say what the snapshot lacks.
  const std::vector<std::string>& notes() const;
  const std::vector<std::string>& remarks() const;

  bool is_finished() const;
  /// Says that the snapshot is unfinished, and what it does hold.
  std::string unfinished_message() const;

  std::size_t size() const;
  /// Whether a framework claims any of its launches.
  bool has_operators() const;
  RecordedLaunch at(std::size_t index) const;

  /// What `capture --fingerprint` kept. The fingerprints come in batches, in order.
  std::vector<FingerprintedOperator> fingerprinted_operators() const;
  std::size_t fingerprint_batches() const;
  std::vector<Fingerprint> fingerprints(std::size_t batch) const;

  /// Reads all of its data. Throws InputError if any is damaged.
  void verify() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

/// Throws InputError if writing there would destroy `source`.
void check_is_another_folder(const fs::path& destination, const Snapshot& source);

/// Copies the snapshot to another folder. A copy that fails is removed.
void copy_snapshot(const Snapshot& snapshot, const fs::path& folder, bool overwrite);

}  // namespace ptxstep
