#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "snapshot/format/chunk_pack.hpp"
#include "snapshot/format/destination.hpp"
#include "snapshot/format/origin.hpp"
#include "snapshot/model/fingerprint.hpp"
#include "snapshot/model/outcome.hpp"
#include "snapshot/model/provenance.hpp"

namespace ptxstep {

/// Writes a snapshot. What each call adds is in the files when it returns, and survives a kill.
class SnapshotWriter {
 public:
  SnapshotWriter(const fs::path& folder, Origin origin, bool overwrite,
                 IfUnfinished if_unfinished = IfUnfinished::Keep);

  /// The path that the snapshot has once it is finished.
  const fs::path& folder() const { return folder_; }
  /// Where the files are now. Until it is finished, a replacement lies beside the old snapshot.
  const fs::path& current_folder() const { return destination_.folder(); }

  /// Call it before the kernel starts.
  void add_launch(const Launch& launch, const Provenance& provenance = {});
  /// Adds the outcome of the launch that was added last.
  void add_outcome(const Launch& launch, const Outcome& outcome);
  /// Replaces what was said of an operator. Its outputs and their names are known only later.
  void update_operator(const Operator& step);
  /// Operators are numbered in the order of these calls, and come before their fingerprints.
  void add_fingerprinted(const FingerprintedOperator& step);
  void add_fingerprints(std::span<const Fingerprint> batch);
  /// Takes back the launch that was added last, because it never started.
  void withdraw_launch();
  /// A note says what the snapshot lacks, which every reader of it must be told.
  void add_note(const std::string& text);
  /// A remark is worth knowing, but does not mean that the snapshot lacks anything.
  void add_remark(const std::string& text);
  void finish();
  /// Commits without marking the snapshot finished, for a full copy of an unfinished snapshot.
  void leave_unfinished();

  /// Storing more than this many bytes of data throws SystemError.
  void set_budget(std::uint64_t bytes) { pack_->set_budget(bytes); }

  /// Stores a page straight away, so that it need not be held anywhere else. Safe from many
  /// threads.
  Blob::Page store_page(std::uint64_t index, ByteSpan bytes);

 private:
  void check_nothing_failed() const;
  void append(const std::string& line);

  fs::path folder_;
  SnapshotDestination destination_;
  std::shared_ptr<ChunkPack> pack_;
  File journal_;
  /// Set by a failed write. A file may then end in a partial record, so appending would corrupt it.
  bool is_torn_ = false;
  std::map<std::shared_ptr<const Code>, std::uint64_t> code_numbers_;
  std::set<std::uint64_t> operator_ids_;
};

}  // namespace ptxstep
