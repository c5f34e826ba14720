#pragma once

#include <string>

#include "replay/buffers/buffer_types.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

/// Where the snapshot came from, and a line for each launch. Long lists are cut unless `all`.
std::string launch_list_text(const Snapshot& snapshot, LaunchRange launches, bool all);

/// One launch's configuration, parameters, buffers and outcome.
std::string launch_text(std::size_t number, const RecordedLaunch& recorded,
                        const ViewChoices& choices, bool all);

/// Returns one JSON object with the snapshot's origin and the details of each chosen launch.
std::string snapshot_json(const Snapshot& snapshot, LaunchRange launches,
                          const ViewChoices& choices);

/// What `launch_text` prints as tables. All but the first begin with their headings.
struct LaunchTables {
  using Rows = std::vector<std::vector<std::string>>;
  Rows configuration;
  Rows parameters;
  Rows buffers;
  Rows tensors;
};

LaunchTables launch_tables(const RecordedLaunch& recorded, const ViewChoices& choices);

/// The command that recorded a snapshot, then `separator`, then where and when it ran.
std::string describe_origin(const Origin& origin, std::string_view separator);

/// Lists the first few tensors and other buffers that the launch changed.
std::string describe_changed_buffers(const RecordedLaunch& recorded);

/// Returns the launch's recorded findings, followed by its fault if it has one.
std::vector<Finding> recorded_findings(const RecordedLaunch& recorded);

/// Returns "ok", "no outcome", or the kind of the launch's first finding or fault.
std::string_view outcome_word(const RecordedLaunch& recorded);

}  // namespace ptxstep
