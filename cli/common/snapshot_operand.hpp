#pragma once

#include "harness/device/device.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Whether the extension starts with ".json", in any letter case.
bool has_spec_extension(const fs::path& path);

/// Opens a snapshot, or runs a spec on `device` and opens the recording under the spec's name. The
/// checkers run only with `records_findings`: judging a fix needs their findings.
Snapshot open_snapshot_or_spec(const fs::path& path, const DeviceOptions& device,
                               bool records_findings = false);

/// The same on the CPU, for the debugger. A spec's launch number `launch`, or its only launch, is
/// recorded without being run, since it may hang and the debugger runs it anyway.
Snapshot open_snapshot_or_spec_to_debug(const fs::path& path, std::optional<double> timeout_seconds,
                                        std::optional<std::uint64_t> launch);

}  // namespace ptxstep
