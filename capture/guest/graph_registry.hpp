#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "capture/guest/captured_nodes.hpp"
#include "capture/guest/graph_reader.hpp"

namespace ptxstep {

/// Follows the program's executable graphs through their changes. Safe from any thread. In these
/// calls `current` is the thread's context.
class GraphRegistry {
 public:
  GraphRegistry(CodeRegistry& code, const MemoryMap& memory, Streams& streams,
                IsGuestKernel is_guest_kernel)
      : code_(code),
        memory_(memory),
        streams_(streams),
        is_guest_kernel_(std::move(is_guest_kernel)) {}

  CapturedNodes& captured_nodes() { return captured_nodes_; }

  void add(CUgraphExec executable, CUgraph source, CUcontext current);
  void update(CUgraphExec executable, CUgraph source, CUcontext current);
  void update_child(CUgraphExec executable, CUgraphNode holder, CUgraph source, CUcontext current);
  void change(CUgraphExec executable, CUgraphNode node, CUcontext current,
              const std::function<void(GraphReader&, GraphNode&)>& edit);
  void lose_track(CUgraphExec executable, const std::string& reason);
  void remove(CUgraphExec executable);

  /// Returns the graph as it is now. Later changes do not affect the result.
  std::shared_ptr<const Graph> find(CUgraphExec executable);

  /// Running a graph with allocation or free nodes one node at a time needs its source graph. For
  /// such a source, this returns true and takes ownership until the executable graph is destroyed.
  bool keep_alive(CUgraph source);

 private:
  struct Entry {
    std::shared_ptr<Graph> graph;
    CUgraph source = nullptr;
    bool owns_source = false;
    bool is_summarized = false;  ///< If set, `graph` may be shared and must not change.
  };

  std::shared_ptr<Graph> read(CUgraph source, CUcontext current);
  /// Returns the graph, after copying it if it may be shared.
  std::shared_ptr<Graph> editable(CUgraphExec executable);

  CodeRegistry& code_;
  const MemoryMap& memory_;
  Streams& streams_;
  IsGuestKernel is_guest_kernel_;
  CapturedNodes captured_nodes_;
  std::mutex mutex_;
  std::map<CUgraphExec, Entry> entries_;
};

}  // namespace ptxstep
