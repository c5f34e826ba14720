#pragma once

// The values that travel between a guest and the supervisor. README.md lists the messages.

#include <optional>
#include <string>
#include <vector>

#include "capture/protocol/allocation.hpp"
#include "capture/protocol/pool_range.hpp"
#include "capture/protocol/watch.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/provenance.hpp"

namespace ptxstep {

/// A kernel launch or a graph node, without its code and memory.
struct LaunchDescription {
  std::string kernel;
  /// The kernel's id from its `function` message, or 0 for a graph's copy or memset.
  std::uint64_t function = 0;
  LaunchShape shape;
  Bytes parameter_bytes;
  std::uint32_t stack_bytes = 0;
  std::uint64_t heap_bytes = 0;
  LaunchOrder order;

  /// False if the options exclude the launch, which may then have nothing but a name.
  bool is_chosen = true;
  bool has_code = true;
  /// Whether the module's variables still have their initial values, and so need no backup.
  bool has_initial_variables = false;
  std::optional<std::uint64_t> choice;  ///< Its number as `--launch` counts.
  Provenance provenance;
  std::optional<Operator> op;  ///< It has no name if the kernel is an operator of its own.
  PoolTime pool_time = 0;
  std::optional<PoolTime> capture_time;  ///< For a graph's node, when it was captured.

  std::vector<std::string> gaps;
  std::vector<Finding> findings;  ///< Errors that are known before the launch runs.
  std::vector<Texture> textures;  ///< All that the context has, since handles may lie anywhere.
  std::string missing_textures;   ///< Describes those that cannot be recorded, if there are any.
  bool parameter_is_texture = false;  ///< May be a false positive: handles are small numbers.
  /// The offsets of parameter words that point to pageable memory, if the GPU can access it.
  std::vector<std::uint32_t> host_pointers;
};

/// Memory that was copied to the backup arena on the GPU just before a batch.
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
  /// Whether nothing else, such as a host node, wrote memory between the launches.
  bool is_replayable = true;
  /// Whether the batch has a graph node that may be waiting for the host or another stream.
  bool may_wait = false;
  /// Whether the fault may instead come from a copy or memset that followed the batch.
  bool is_followed_by_transfer = false;
  std::uint64_t arena = 0;  ///< The id of the allocation that holds the backup.
  std::vector<BackedUpRange> backup;
  std::vector<Allocation> scratch;  ///< Memory that the batch's graph both allocates and frees.
  std::vector<PoolRange> pools;
};

void to_json(Json& json, const Watch& watch);
void from_json(const Json& json, Watch& watch);
void to_json(Json& json, const Allocation& allocation);
void from_json(const Json& json, Allocation& allocation);
void to_json(Json& json, const PoolRange& range);
void from_json(const Json& json, PoolRange& range);
void to_json(Json& json, const LaunchDescription& launch);
void from_json(const Json& json, LaunchDescription& launch);
void to_json(Json& json, const Batch& batch);
void from_json(const Json& json, Batch& batch);

}  // namespace ptxstep
