#pragma once

#include <map>
#include <memory>
#include <variant>
#include <vector>

#include "capture/frameworks/common/operator_record.hpp"
#include "capture/guest/code_registry.hpp"
#include "capture/guest/launch_call.hpp"
#include "capture/protocol/transfer_kernels.hpp"

namespace ptxstep {

/// A kernel with its shape and parameters, from a launch call or a graph node.
struct KernelCall {
  CUfunction handle = nullptr;
  KernelIdentity identity;
  const LoadedFunction* function = nullptr;  ///< Null for a launch that is not chosen.
  LaunchShape shape;
  Bytes parameter_bytes;
  bool has_preferred_cluster = false;
  bool is_device_updatable = false;

  KernelArguments arguments() const { return {function->layout, parameter_bytes}; }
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
  /// The node's index in the order in which cuGraphExecUpdate pairs nodes.
  std::size_t pairing = 0;
  std::vector<std::size_t> dependencies;  ///< Indices of earlier nodes in Graph::nodes.
  bool is_enabled = true;
  bool is_in_child_graph = false;

  /// Holds std::monostate if the node does nothing or could not be read.
  std::variant<std::monostate, KernelCall, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS,
               CUDA_HOST_NODE_PARAMS, MemoryOperations, RecordEvent, WaitForEvent, AllocateMemory,
               FreeMemory>
      action;

  /// A copy or a memset that is recorded as a launch.
  struct Transfer {
    const char* kernel = nullptr;
    TransferParameters parameters;
  };
  std::optional<Transfer> transfer;
  bool matches = false;          ///< Whether `--kernel` chooses it.
  std::optional<Caller> caller;  ///< Set for XLA's nodes, and for unchanged captured ones.

  std::vector<DeviceAddress> targets;  ///< The allocations that it pointed into when it was set.
  /// The allocations to check for a use after free, by their pointer's offset in the parameters.
  std::map<std::size_t, Allocation> watched;

  const KernelCall* kernel() const { return std::get_if<KernelCall>(&action); }
  bool is_launch() const { return is_enabled && (kernel() != nullptr || transfer); }
  bool is_from_xla() const { return caller && caller->hlo != nullptr; }
  void set_caller(std::optional<Caller> maker);
};

/// The state of one of the program's executable graphs at one time.
struct Graph {
  std::vector<GraphNode> nodes;  ///< In topological order.
  const GpuContext* context = nullptr;
  /// Why the nodes cannot be run one by one, or empty if they can.
  std::string obstacle;
  /// Whether `nodes` may be incomplete or wrong.
  bool is_unknown = false;

  // These summarize the nodes, so that a launch need not visit each node.
  std::uint64_t launches = 0;
  std::uint64_t matching_launches = 0;
  /// The chosen kernels after which the graph has no scan. Only stream capture puts scans in.
  std::vector<const std::string*> unfollowed_kernels;
  std::vector<DeviceAddress> targets;
  std::vector<Allocation> watched;
  std::vector<Allocation> variable_spans;
  std::vector<const LoadedFunction*> functions_with_variables;  ///< One for each variable span.
  std::vector<Allocation> lasting_allocations;
  std::vector<Allocation> scratch_allocations;
  std::vector<DeviceAddress> foreign_frees;  ///< Frees of other graphs' allocations.

  /// The last version of the memory map in which nothing in `watched` was found to be freed.
  std::shared_ptr<std::atomic<std::uint64_t>> intact_version;

  void summarize();
};

}  // namespace ptxstep
