#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "capture/guest/graph_reader.hpp"

namespace ptxstep {

/// Follows the program's executable graphs through their changes. Safe from any thread. In these
/// calls `current` is the thread's context.
class GraphRegistry {
 public:
  GraphRegistry(CodeRegistry& code, const MemoryMap& memory, Streams& streams)
      : code_(code), memory_(memory), streams_(streams) {}

  void add(CUgraphExec executable, CUgraph source, CUcontext current);
  void update(CUgraphExec executable, CUgraph source, CUcontext current);
  void change(CUgraphExec executable, CUgraphNode node, CUcontext current,
              const std::function<void(GraphReader&, GraphNode&)>& edit);
  void lose_track(CUgraphExec executable, const std::string& reason);
  void remove(CUgraphExec executable);

  /// Later changes leave the result as it is.
  std::shared_ptr<const Graph> find(CUgraphExec executable);

  /// Running some graphs node by node needs the graph that they were made from. This returns true
  /// for such a graph, and then destroys it along with the executable one.
  bool keep_alive(CUgraph source);

 private:
  struct Entry {
    std::shared_ptr<Graph> graph;
    CUgraph source = nullptr;
    bool owns_source = false;
    bool is_summarized = false;  ///< Someone may then hold the graph, so it must not change.
  };

  std::shared_ptr<Graph> read(CUgraph source, CUcontext current);
  /// One that nobody else holds.
  std::shared_ptr<Graph> editable(CUgraphExec executable);

  CodeRegistry& code_;
  const MemoryMap& memory_;
  Streams& streams_;
  std::mutex mutex_;
  std::map<CUgraphExec, Entry> entries_;
};

}  // namespace ptxstep
