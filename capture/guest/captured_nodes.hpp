#pragma once

#include <map>
#include <mutex>

#include "capture/frameworks/common/operator_record.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// Remembers who made each node of a graph. When the graph runs, that
/// operator has long returned. Safe from any thread.
class CapturedNodes {
 public:
  /// Call it just after the call that added a node to the stream's graph.
  void add_last_node_of(CUstream stream, Caller caller);
  void add(CUgraphNode node, CUgraph graph, Caller caller);
  std::optional<Caller> find(CUgraphNode node) const;
  void remove_graph(CUgraph graph);

 private:
  struct Node {
    CUgraph graph = nullptr;
    Caller caller;
  };

  mutable std::mutex mutex_;
  std::map<CUgraphNode, Node> nodes_;
};

}  // namespace ptxstep
