#pragma once

#include <memory>

#include "capture/guest/event_log.hpp"
#include "capture/guest/graph.hpp"
#include "capture/guest/memory_map.hpp"
#include "capture/guest/texture_registry.hpp"

namespace ptxstep {

/// One of the program's calls that runs kernels: a kernel launch or a graph launch.
struct Submission {
  KernelCall call;  ///< Empty for a graph.
  std::shared_ptr<const Graph> graph;
  Caller caller;  ///< Set only if it is chosen.
  const GpuContext* context = nullptr;
  std::uint32_t stack_bytes = 0;

  std::uint64_t sequence = 0;  ///< The index of its first launch among all in the process.
  /// The number, as `--launch` counts, of its first launch that `--kernel` chooses. Unset outside
  /// the chosen NVTX or profiler range.
  std::optional<std::uint64_t> choice;
  bool is_chosen = false;  ///< Whether any of its launches is chosen.
  /// Whether the kernel has been launched only a few times. Such a launch is the likeliest to fail,
  /// so it gets its own mark and backup.
  bool is_new = false;
};

/// Numbers the program's launches, and decides which the options choose. Safe from any thread.
class LaunchCounter {
 public:
  LaunchCounter(const Watch& watch, EventLog& log) : watch_(watch), log_(log) {}

  /// Fills in the submission's numbers, and whether it is chosen.
  void count(Submission& submission);
  std::uint64_t next_sequence() const { return next_sequence_; }
  bool has_chosen_any() const { return has_chosen_any_; }
  void set_profiling(bool is_on) { is_profiling_ = is_on; }

 private:
  const Watch& watch_;
  EventLog& log_;
  std::atomic<bool> is_profiling_ = false;
  std::atomic<bool> has_chosen_any_ = false;
  std::atomic<std::uint64_t> next_sequence_ = 0;
  std::uint64_t next_choice_ = 0;  ///< The log's lock guards it.
};

/// Turns submissions into LaunchDescriptions for the supervisor. Safe from any thread.
class LaunchDescriber {
 public:
  LaunchDescriber(const Watch& watch, const MemoryMap& memory, const TextureRegistry& textures)
      : watch_(watch), memory_(memory), textures_(textures) {}

  /// Returns a description of the kernel launch, or of each graph node that is a launch.
  std::vector<LaunchDescription> describe(const Submission& submission) const;
  /// Whether a node points into memory that was freed after the node's parameters were set.
  bool has_freed_pointer(const Graph& graph) const;
  /// Adds a finding to each such node's description. Valid only just before the graph's launch.
  void add_freed_pointers(const Graph& graph, std::vector<LaunchDescription>& launches) const;

 private:
  LaunchDescription describe_kernel(const KernelCall& call, const GpuContext& context) const;
  bool was_freed(const Allocation& then, DeviceAddress pointer) const;

  const Watch& watch_;
  const MemoryMap& memory_;
  const TextureRegistry& textures_;
};

/// Returns the segments and blocks that the launches may find in the program's pools.
std::vector<PoolRange> pools_for(std::span<const LaunchDescription> launches);

}  // namespace ptxstep
