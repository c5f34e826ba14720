#pragma once

#include "tests/stand_in/driver/work.hpp"

namespace ptxstep::stand_in {

struct Node {
  CUgraph graph = nullptr;
  Work work;
  std::vector<CUgraphNode> dependencies;
  std::vector<void*> argument_pointers;  ///< Lent out by cuGraphKernelNodeGetParams.
};

struct Graph {
  std::vector<CUgraphNode> nodes;  ///< In the order in which they were added.
};

using Nodes = Handles<CUgraphNode, Node>;
using Graphs = Handles<CUgraph, Graph>;

CUgraph create_graph();
CUgraphNode add_node(CUgraph graph, std::span<const CUgraphNode> dependencies, Work work);

}  // namespace ptxstep::stand_in
