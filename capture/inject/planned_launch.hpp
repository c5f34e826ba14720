#pragma once

#include <memory>
#include <string>
#include <vector>

#include "capture/inject/code_registry.hpp"

namespace ptxstep {

/// A launch of the program's, or a node of one of its graphs, without its memory.
struct PlannedLaunch {
  CUfunction function = nullptr;
  std::shared_ptr<const std::string> name;
  std::shared_ptr<const KernelCode> code;
  LaunchShape shape;
  Bytes parameter_bytes;
  std::vector<std::string> gaps;
  std::optional<DeviceAddress> only_writes;  ///< Where a copy or set node begins to write.

  // Set for each time that it runs.
  std::uint64_t sequence = 0;
  std::optional<std::uint64_t> graph_node;
  bool is_chosen = true;
  std::vector<Finding> findings;  ///< What is known to be wrong before it runs.

  Launch to_launch() const {
    return {.code = code->code,
            .kernel = *name,
            .shape = shape,
            .parameter_bytes = parameter_bytes,
            .parameters = code->parameters,
            .gaps = gaps};
  }
};

}  // namespace ptxstep
