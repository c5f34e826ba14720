#pragma once

#include <list>

#include "base/files.hpp"

namespace ptxstep {

/// Throws InputError unless a snapshot may be written to `folder`. `overwrite` allows replacing a
/// snapshot that nobody is writing, and never anything else.
void check_snapshot_destination(const fs::path& folder, bool overwrite);

/// Whether any process is still writing the snapshot, or a replacement for it.
bool is_being_written(const fs::path& folder);

/// What happens to a snapshot that its writer does not finish. A recording is kept, since it cannot
/// be made again, and a copy is removed.
enum class IfUnfinished { Keep, Remove };

/// The folder that a snapshot is written in, locked against other writers. A replacement is written
/// in a sibling folder, so that the old snapshot stays until the new one is complete.
class SnapshotDestination {
 public:
  SnapshotDestination(const fs::path& folder, bool overwrite, IfUnfinished if_unfinished);

  /// Where the files are now. At first it holds only an empty pack.
  const fs::path& folder() const { return folder_; }
  /// Gives the snapshot its final name, and releases the locks.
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
