#pragma once

#include "harness/device/device.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Whether the name is one that specs have.
bool has_spec_extension(const fs::path& path);

/// Opens a snapshot, or runs a spec on that device and opens what it recorded, which then goes by
/// the spec's name. The checkers run only if `records_findings`, which a fix needs to be judged.
Snapshot open_snapshot_or_spec(const fs::path& path, const DeviceOptions& device,
                               bool records_findings = false);

/// The same on the CPU, for a debugger. It runs its launch itself, and may be there because that
/// never ends, so a spec's `launch`, or its only one, is recorded without being run.
Snapshot open_snapshot_or_spec_to_debug(const fs::path& path, std::optional<double> timeout_seconds,
                                        std::optional<std::uint64_t> launch);

}  // namespace ptxstep
