#pragma once

#include <list>

#include "base/files.hpp"

namespace ptxstep {

/// Throws InputError unless a snapshot may be written there. `overwrite` replaces a snapshot that
/// nobody is writing, and never anything else.
void check_snapshot_destination(const fs::path& folder, bool overwrite);

/// Whether a writer, in any process, is still at work on the snapshot or on one to replace it.
bool is_being_written(const fs::path& folder);

/// What becomes of a snapshot that its writer does not finish. A recording cannot be made again,
/// and a copy can.
enum class IfUnfinished { Keep, Remove };

/// The folder that a snapshot is written in, held against other writers. If a snapshot is to be
/// replaced, that is a folder beside it, so that the old one stays until the new one is whole.
class SnapshotDestination {
 public:
  SnapshotDestination(const fs::path& folder, bool overwrite, IfUnfinished if_unfinished);

  /// Where the files are now. At first it holds only an empty pack.
  const fs::path& folder() const { return folder_; }
  /// Gives the snapshot its final name, and lets other writers at it.
  void commit();

 private:
  void remove_unless_committed(bool is_own_folder);
  void replace_old_snapshot();

  fs::path final_;
  fs::path folder_;
  File lock_on_final_;
  File lock_on_replacement_;
  std::optional<ScratchPath> scratch_folder_;
  std::list<ScratchPath> scratch_files_;
};

}  // namespace ptxstep
