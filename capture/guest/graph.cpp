#include "capture/guest/graph.hpp"

#include <algorithm>
#include <set>

#include "capture/frameworks/frameworks.hpp"

namespace ptxstep {

void GraphNode::set_caller(std::optional<Caller> maker) {
  caller = std::move(maker);
  if (is_from_xla()) {
    bind_hlo_arguments(*caller, kernel() ? kernel()->arguments() : KernelArguments());
  }
}

void Graph::summarize() {
  unfollowed_kernels.clear();
  launches = matching_launches = 0;
  std::set<DeviceAddress> all_targets;
  std::map<std::uint64_t, Allocation> all_watched;
  std::map<DeviceAddress, Allocation> spans;
  std::map<DeviceAddress, Allocation> allocated;
  scratch_allocations.clear();
  foreign_frees.clear();
  functions_with_variables.clear();
  intact_version = std::make_shared<std::atomic<std::uint64_t>>(0);
  for (const GraphNode& node : nodes) {
    if (const auto* made = std::get_if<AllocateMemory>(&node.action)) {
      allocated[made->allocation.address] = made->allocation;
    } else if (const auto* freed = std::get_if<FreeMemory>(&node.action)) {
      if (const auto own = allocated.extract(freed->address)) {
        scratch_allocations.push_back(own.mapped());
        scratch_allocations.back().source = MemorySource::GraphScratch;
      } else {
        foreign_frees.push_back(freed->address);
      }
    }
    if (!node.is_launch()) {
      continue;
    }
    ++launches;
    matching_launches += node.matches ? 1 : 0;
    all_targets.insert(node.targets.begin(), node.targets.end());
    for (const auto& [position, allocation] : node.watched) {
      all_watched.emplace(allocation.id, allocation);
    }
    if (const KernelCall* call = node.kernel()) {
      if (node.matches && (!node.caller || node.is_from_xla())) {
        unfollowed_kernels.push_back(call->identity.name);
      }
      for (const Allocation& span : call->function->variable_spans) {
        if (spans.emplace(span.address, span).second) {
          functions_with_variables.push_back(call->function);
        }
      }
    }
  }
  const auto values_of = [](const auto& map) {
    std::vector<Allocation> values;
    values.reserve(map.size());
    for (const auto& [key, value] : map) {
      values.push_back(value);
    }
    return values;
  };
  targets.assign(all_targets.begin(), all_targets.end());
  watched = values_of(all_watched);
  variable_spans = values_of(spans);
  lasting_allocations = values_of(allocated);
}

}  // namespace ptxstep
