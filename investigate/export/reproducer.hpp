#pragma once

#include "replay/buffers/output_folder.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

struct ReproducerSummary {
  std::uint64_t launches = 0;
  std::uint64_t memory_bytes = 0;
  /// Reasons why the reproducer may not show everything that the recording did.
  std::vector<std::string> notes;
};

/// Writes a program that runs those launches with only the CUDA toolkit, and checks their results.
/// Only launches.cpp, memory.bin and code/ depend on the snapshot.
ReproducerSummary export_reproducer(const Snapshot& snapshot, LaunchRange launches,
                                    OutputFolder& folder);

}  // namespace ptxstep
