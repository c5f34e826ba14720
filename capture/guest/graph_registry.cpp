#include "capture/guest/graph_registry.hpp"

#include <algorithm>
#include <ranges>

namespace ptxstep {
namespace {

void give_up_on_graph(Graph& graph, const std::string& reason) {
  graph.obstacle = reason;
  graph.is_unknown = true;
}

}  // namespace

std::shared_ptr<Graph> GraphRegistry::read(CUgraph source, CUcontext current) {
  const RelaxedCapture relaxed;
  auto graph = std::make_shared<Graph>();
  try {
    GraphReader(*graph, code_, memory_, streams_, current).read(source, is_guest_kernel_);
  } catch (const Error& error) {
    give_up_on_graph(*graph, error.what());
  }
  // A child graph is a copy, with other handles. Its nodes come just before the one that holds it.
  std::optional<Caller> of_holder;
  for (GraphNode& node : std::views::reverse(graph->nodes)) {
    const std::optional<Caller> own = captured_nodes_.find(node.handle);
    node.set_caller(own || !node.is_in_child_graph ? own : of_holder);
    if (!node.is_in_child_graph) {
      of_holder = node.is_from_xla() ? node.caller : std::nullopt;
    }
  }
  return graph;
}

void GraphRegistry::add(CUgraphExec executable, CUgraph source, CUcontext current) {
  auto graph = read(source, current);
  const std::lock_guard lock(mutex_);
  entries_[executable] = {std::move(graph), source};
}

std::shared_ptr<Graph> GraphRegistry::editable(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[executable];
  if (!entry.graph) {
    entry.graph = std::make_shared<Graph>();
    give_up_on_graph(*entry.graph, "it was not seen being made");
  } else if (std::exchange(entry.is_summarized, false)) {
    entry.graph = std::make_shared<Graph>(*entry.graph);
  }
  return entry.graph;
}

void GraphRegistry::update(CUgraphExec executable, CUgraph source, CUcontext current) {
  const std::shared_ptr<Graph> fresh = read(source, current);
  const std::shared_ptr<const Graph> old = find(executable);
  // Later changes still use the node handles of the graph that was first instantiated.
  std::map<std::size_t, const GraphNode*> by_pairing;
  for (const GraphNode& node : old->nodes) {
    by_pairing[node.pairing] = &node;
  }
  for (GraphNode& node : fresh->nodes) {
    const GraphNode* partner = by_pairing[node.pairing];
    node.handle = partner ? partner->handle : nullptr;
    node.is_enabled = partner == nullptr || partner->is_enabled;
  }
  if (old->nodes.size() != fresh->nodes.size()) {
    give_up_on_graph(*fresh, "its update could not be followed");
  }
  const std::lock_guard lock(mutex_);
  entries_[executable].graph = fresh;
  entries_[executable].is_summarized = false;
}

void GraphRegistry::update_child(CUgraphExec executable, CUgraphNode holder, CUgraph source,
                                 CUcontext current) {
  const std::shared_ptr<Graph> fresh = read(source, current);
  const std::shared_ptr<Graph> graph = editable(executable);
  // A child's nodes are listed just before the node that holds it, and its topology cannot change.
  const auto end = std::ranges::find(graph->nodes, holder, &GraphNode::handle);
  if (fresh->is_unknown || end == graph->nodes.end() ||
      end - graph->nodes.begin() < std::ssize(fresh->nodes)) {
    give_up_on_graph(*graph, "the update of its child graph could not be followed");
    return;
  }
  std::map<std::size_t, GraphNode*> by_pairing;
  for (GraphNode& node : std::span(end - std::ssize(fresh->nodes), end)) {
    by_pairing[node.pairing] = &node;
  }
  for (GraphNode& node : fresh->nodes) {
    GraphNode& old = *by_pairing.at(by_pairing.begin()->first + node.pairing);
    node.handle = old.handle;
    node.pairing = old.pairing;
    node.dependencies = std::move(old.dependencies);
    node.is_enabled = old.is_enabled;
    node.is_in_child_graph = true;
    if (!node.caller && end->is_from_xla()) {
      node.set_caller(end->caller);
    }
    old = std::move(node);
  }
  graph->obstacle = graph->obstacle.empty() ? fresh->obstacle : graph->obstacle;
}

void GraphRegistry::change(CUgraphExec executable, CUgraphNode node, CUcontext current,
                           const std::function<void(GraphReader&, GraphNode&)>& edit) {
  // The driver lets only one thread at a time use an executable graph.
  const std::shared_ptr<Graph> graph = editable(executable);
  const auto found = std::ranges::find(graph->nodes, node, &GraphNode::handle);
  try {
    if (found == graph->nodes.end()) {
      throw UnsupportedError("the program changed a node that ptxstep had not seen in it");
    }
    const RelaxedCapture relaxed;
    GraphReader reader(*graph, code_, memory_, streams_, current);
    edit(reader, *found);
  } catch (const Error& error) {
    give_up_on_graph(*graph, error.what());
  }
}

void GraphRegistry::lose_track(CUgraphExec executable, const std::string& reason) {
  give_up_on_graph(*editable(executable), reason);
}

void GraphRegistry::remove(CUgraphExec executable) {
  std::unique_lock lock(mutex_);
  const auto entry = entries_.extract(executable);
  lock.unlock();
  if (entry && entry.mapped().owns_source) {
    driver().cuGraphDestroy.attempt(entry.mapped().source);
  }
}

std::shared_ptr<const Graph> GraphRegistry::find(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(executable);
  if (found == entries_.end()) {
    return std::make_shared<const Graph>(
        Graph{.obstacle = "it was not seen being made", .is_unknown = true});
  }
  if (!std::exchange(found->second.is_summarized, true)) {
    found->second.graph->summarize();
  }
  return found->second.graph;
}

bool GraphRegistry::keep_alive(CUgraph source) {
  const auto allocates_or_frees = [](const GraphNode& node) {
    return std::holds_alternative<AllocateMemory>(node.action) ||
           std::holds_alternative<FreeMemory>(node.action);
  };
  const std::lock_guard lock(mutex_);
  // A graph that allocates or frees has at most one executable graph.
  for (auto& [executable, entry] : entries_) {
    if (entry.source == source && std::ranges::any_of(entry.graph->nodes, allocates_or_frees)) {
      entry.owns_source = true;
      return true;
    }
  }
  return false;
}

}  // namespace ptxstep
