#pragma once

#include <string>

#include "capture/record/selection.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "replay/buffers/buffer_types.hpp"

namespace ptxstep {

/// Where the snapshot came from, and a line for each launch. Long lists are cut unless `all`.
std::string launch_list_text(const Snapshot& snapshot, LaunchRange launches, bool all);

/// One launch's configuration, parameters, buffers and outcome.
std::string launch_text(std::size_t number, const RecordedLaunch& recorded,
                        const ViewChoices& choices, bool all);

/// One JSON object with all of that, for each of the launches.
std::string snapshot_json(const Snapshot& snapshot, LaunchRange launches,
                          const ViewChoices& choices);

/// "ok", "no outcome", or the kind of its fault or first finding.
std::string_view outcome_word(const RecordedLaunch& recorded);

}  // namespace ptxstep
