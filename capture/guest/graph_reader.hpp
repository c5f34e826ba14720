#pragma once

#include "capture/guest/graph.hpp"
#include "capture/guest/memory_map.hpp"

namespace ptxstep {

using IsGuestKernel = std::function<bool(CUfunction)>;

/// Reads the driver's descriptions of nodes into a Graph. The program may destroy its graph as soon
/// as it has instantiated it, so everything is read at once.
class GraphReader {
 public:
  /// `current` is this thread's context.
  GraphReader(Graph& graph, CodeRegistry& code, const MemoryMap& memory, Streams& streams,
              CUcontext current)
      : graph_(graph), code_(code), memory_(memory), streams_(streams), current_(current) {}

  /// The guest's own kernels, which stream capture may have taken in, become nodes that do nothing.
  void read(CUgraph source, IsGuestKernel is_guest_kernel);

  void set(GraphNode& node, const CUDA_KERNEL_NODE_PARAMS& parameters);
  void set(GraphNode& node, const CUDA_MEMCPY3D& copy);
  void set(GraphNode& node, const CUDA_MEMSET_NODE_PARAMS& fill);
  void set(GraphNode& node, const CUDA_BATCH_MEM_OP_NODE_PARAMS& batch);
  void set(GraphNode& node, const CUgraphNodeParams& parameters);
  static void set(GraphNode& node, const CUDA_HOST_NODE_PARAMS& host) { node.action = host; }

 private:
  /// Returns the indices of the leaf nodes of `source`.
  std::vector<std::size_t> read_nodes(CUgraph source, const std::vector<std::size_t>& after,
                                      bool is_child);
  void read_action(GraphNode& node, CUgraphNodeType type);
  void read_kernel(GraphNode& node);
  void set_kernel(GraphNode& node, const CUDA_KERNEL_NODE_PARAMS& parameters, CUcontext owner);
  void set_transfer(GraphNode& node, const char* kernel, const TransferParameters& parameters);
  void note_pointers(GraphNode& node, ByteSpan bytes, const std::vector<Parameter>& layout) const;
  bool is_reachable(DeviceAddress address) const;

  Graph& graph_;
  CodeRegistry& code_;
  const MemoryMap& memory_;
  Streams& streams_;
  CUcontext current_;
  IsGuestKernel is_guest_kernel_;
  std::size_t next_pairing_ = 0;
};

}  // namespace ptxstep
