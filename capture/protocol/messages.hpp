#pragma once

// The values that travel between a guest and the supervisor. README.md lists the messages.

#include <optional>
#include <string>
#include <vector>

#include "capture/protocol/allocation.hpp"
#include "capture/protocol/watch.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/provenance.hpp"

namespace ptxstep {

/// A launch of the program's, or a node of one of its graphs, without its code and memory.
struct LaunchDescription {
  std::string kernel;
  /// The number that a `function` message gave it. A graph's copy or set has none.
  std::uint64_t function = 0;
  LaunchShape shape;
  Bytes parameter_bytes;
  std::uint32_t stack_bytes = 0;

  /// False for one that the options leave out. It may then have nothing but a name.
  bool is_chosen = true;
  bool has_code = true;
  /// Its module's variables are as they were loaded, so they need no backup.
  bool has_initial_variables = false;
  std::optional<std::uint64_t> choice;  ///< Its number as `--launch` counts.
  Provenance provenance;

  std::vector<std::string> gaps;
  std::vector<Finding> findings;  ///< What is known to be wrong before it runs.
  bool program_has_textures = false;
  bool parameter_is_texture = false;  ///< Handles are small numbers, so this errs towards yes.
  /// The offsets of parameter words that point to pageable memory, on a GPU that can reach that.
  std::vector<std::uint32_t> host_pointers;
};

/// Memory that was copied aside on the GPU just before some launches.
struct BackedUpRange {
  DeviceAddress address;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;  ///< In the arena.
};

/// The launches of one stream between a mark that the GPU has passed and one that it has not.
struct Batch {
  int device = 0;
  DeviceInfo gpu;
  std::vector<LaunchDescription> launches;
  /// Whether nothing else wrote memory between them, as a host node might.
  bool is_replayable = true;
  /// Whether it may be waiting for the host or another stream, as a graph with such a node can.
  bool may_wait = false;
  /// Whether it may have ended, and a copy or memset after it have faulted.
  bool is_followed_by_transfer = false;
  std::uint64_t arena = 0;  ///< The id of the allocation that holds the backup.
  std::vector<BackedUpRange> backup;
  std::vector<Allocation> scratch;  ///< What its graph allocates and frees.
};

void to_json(Json& json, const Watch& watch);
void from_json(const Json& json, Watch& watch);
void to_json(Json& json, const Allocation& allocation);
void from_json(const Json& json, Allocation& allocation);
void to_json(Json& json, const LaunchDescription& launch);
void from_json(const Json& json, LaunchDescription& launch);
void to_json(Json& json, const Batch& batch);
void from_json(const Json& json, Batch& batch);

}  // namespace ptxstep
