#pragma once

#include <functional>
#include <map>

#include "capture/inject/launch_call.hpp"
#include "capture/inject/planned_launch.hpp"

namespace ptxstep {

/// What each of the program's executable graphs would run. Copy and set nodes become launches of
/// two small kernels, so that they are recorded, replayed and compared like any other.
class GraphRegistry {
 public:
  struct Services {
    std::function<PlannedLaunch(const LaunchCall&)> plan;
    std::function<std::optional<Allocation>(DeviceAddress)> find_allocation;
    std::function<void(CUmodule, const void*)> add_image;
  };

  explicit GraphRegistry(Services services) : services_(std::move(services)) {}

  /// For a new executable graph, or one that has been updated from `graph`.
  void read(CUgraphExec executable, CUgraph graph, bool is_update);
  void remove(CUgraphExec executable) { graphs_.erase(executable); }
  void forget_context(CUcontext context) { transfer_modules_.erase(context); }

  void set_parameters(CUgraphExec executable, CUgraphNode node,
                      const CUDA_KERNEL_NODE_PARAMS& parameters);
  void set_parameters(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D& parameters);
  void set_parameters(CUgraphExec executable, CUgraphNode node,
                      const CUDA_MEMSET_NODE_PARAMS& parameters);
  void set_enabled(CUgraphExec executable, CUgraphNode node, bool is_enabled);
  void set_unsupported(CUgraphExec executable, const std::string& reason) {
    graphs_[executable].unsupported = reason;
  }

  /// The nodes in an order that keeps their dependencies, each with a finding if it points into
  /// memory freed since it was set. Throws UnsupportedError if the graph cannot be taken apart.
  std::vector<PlannedLaunch> steps_of(CUgraphExec executable) const;

 private:
  struct Step {
    CUgraphNode node = nullptr;
    bool is_enabled = true;
    PlannedLaunch launch;
    std::map<std::size_t, Allocation> targets;  ///< By the pointer's place in the parameters.
  };

  struct Graph {
    std::vector<Step> steps;
    std::string unsupported;
  };

  void read_nodes(CUgraph graph, std::vector<Step>& steps);
  void change(CUgraphExec executable, CUgraphNode node, const std::function<void(Step&)>& edit);
  void set_launch(Step& step, const LaunchCall& call) const;
  void set_kernel(Step& step, const CUDA_KERNEL_NODE_PARAMS& parameters) const;
  void set_copy(Step& step, const CUDA_MEMCPY3D& copy);
  void set_fill(Step& step, const CUDA_MEMSET_NODE_PARAMS& fill);
  void set_transfer(Step& step, const char* kernel, std::array<std::uint64_t, 9> values);

  Services services_;
  std::map<CUgraphExec, Graph> graphs_;
  std::map<CUcontext, CUmodule> transfer_modules_;
};

}  // namespace ptxstep
