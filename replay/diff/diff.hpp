#pragma once

#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

/// Compares two snapshots launch by launch. `launches` selects among a's.
Report diff_snapshots(const Snapshot& a, const Snapshot& b, const CompareOptions& options,
                      LaunchRange launches = {});

/// Throws InputError if the range names a launch that the snapshot does not have.
LaunchRange checked_range(const Snapshot& snapshot, LaunchRange launches);

/// Throws InputError for a choice that names no buffer of those launches, or fits none.
void check_view_choices(const ViewChoices& choices, const Snapshot& snapshot, LaunchRange launches);

/// Adds the snapshot's notes, and that it is unfinished, to what the report could not check.
void add_snapshot_caveats(Report& report, const Snapshot& snapshot, LaunchRange launches);
/// The same for two snapshots, with a note if they ran on different devices.
void add_caveats_of_both(Report& report, const Snapshot& a, const Snapshot& b,
                         LaunchRange launches);

}  // namespace ptxstep
