#pragma once

#include "investigate/shrink/reduce.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep::shrink {

struct ShrinkOptions {
  fs::path destination;
  bool overwrite = false;
  LaunchRange launches;  ///< Where to look for the failure.
  DeviceOptions device;
  std::uint64_t repeat = 1;
  CompareOptions compare;
  ReduceOptions reduce;
  std::uint64_t history = 0;  ///< How many of the launches that made its inputs may stay.
  DeviceOpener open = open_device;
};

struct ShrinkReport {
  fs::path snapshot;
  Finding finding;  ///< As a replay of the shrunk snapshot gave it.
  DeviceInfo device;
  bool needs_checkers = false;
  bool is_redacted = false;
  std::vector<std::size_t> kept_launches;  ///< By their numbers in the whole snapshot.
  std::uint64_t launches_before = 0;
  std::uint64_t bytes_before = 0;
  std::uint64_t bytes = 0;
  std::uint64_t runs = 0;
  std::vector<std::string> notes;
  std::string next_command;
};

/// Writes a small snapshot that fails as this one does. Throws InputError, having written nothing,
/// if it has no failure or the small one would not fail in the same way.
ShrinkReport shrink_snapshot(const Snapshot& snapshot, ShrinkOptions options);

}  // namespace ptxstep::shrink
