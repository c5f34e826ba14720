#pragma once

#include <cstddef>

#include "harness/spec/buffers.hpp"

namespace ptxstep {

/// Lays out the argument at `position` of a launch. Buffers that it defines go into `buffers`.
ArgumentSpec read_argument_spec(const JsonNode& node, std::size_t position, BufferSpecs& buffers);

}  // namespace ptxstep
