#pragma once

#include <map>
#include <memory>
#include <variant>
#include <vector>

#include "capture/guest/code_registry.hpp"
#include "capture/guest/launch_call.hpp"
#include "capture/protocol/transfer_kernels.hpp"

namespace ptxstep {

/// A kernel with its shape and parameters: a launch of the program's, or a node of a graph.
struct KernelCall {
  CUfunction handle = nullptr;
  KernelIdentity identity;
  const LoadedFunction* function = nullptr;  ///< Null for a launch that is not chosen.
  LaunchShape shape;
  Bytes parameter_bytes;
  bool has_preferred_cluster = false;
  bool is_device_updatable = false;
};

struct RecordEvent {
  CUevent event = nullptr;
};
struct WaitForEvent {
  CUevent event = nullptr;
};
struct AllocateMemory {
  Allocation allocation;
};
struct FreeMemory {
  DeviceAddress address;
};
using MemoryOperations = std::vector<CUstreamBatchMemOpParams>;

struct GraphNode {
  CUgraphNode handle = nullptr;
  /// Its number in the order in which cuGraphExecUpdate pairs nodes up.
  std::size_t pairing = 0;
  std::vector<std::size_t> dependencies;  ///< Places in the graph's list, all before its own.
  bool is_enabled = true;
  bool is_in_child_graph = false;

  /// One that does nothing, or that cannot be followed, has the first.
  std::variant<std::monostate, KernelCall, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS,
               CUDA_HOST_NODE_PARAMS, MemoryOperations, RecordEvent, WaitForEvent, AllocateMemory,
               FreeMemory>
      action;

  /// A copy or a set that is recorded as a launch.
  struct Transfer {
    const char* kernel = nullptr;
    TransferParameters parameters;
  };
  std::optional<Transfer> transfer;
  bool matches = false;  ///< Whether `--kernel` chooses it.

  std::vector<DeviceAddress> targets;  ///< The allocations that it pointed into when it was set.
  /// Those that must not be freed, by the pointer's place in the parameters.
  std::map<std::size_t, Allocation> watched;

  const KernelCall* kernel() const { return std::get_if<KernelCall>(&action); }
  bool is_launch() const { return is_enabled && (kernel() != nullptr || transfer); }
};

/// What one of the program's executable graphs would do, as it was at one time.
struct Graph {
  std::vector<GraphNode> nodes;  ///< In an order that keeps their dependencies.
  const GpuContext* context = nullptr;
  /// Why its nodes cannot be run one by one, if they cannot.
  std::string obstacle;
  /// Whether the list may lack kernels, or have them wrong.
  bool is_unknown = false;

  // These sum its nodes up, so that launching it takes no time for each.
  std::uint64_t launches = 0;
  std::uint64_t matching_launches = 0;
  std::vector<DeviceAddress> targets;
  std::vector<Allocation> watched;
  std::vector<Allocation> variable_spans;
  std::vector<const LoadedFunction*> functions_with_variables;  ///< One for each of those.
  std::vector<Allocation> lasting_allocations;
  std::vector<Allocation> scratch_allocations;
  std::vector<DeviceAddress> foreign_frees;  ///< Of what other graphs allocated.

  /// The version of the memory map in which none of `watched` was last seen to be freed.
  std::shared_ptr<std::atomic<std::uint64_t>> intact_version;

  void summarize();
};

}  // namespace ptxstep
