#pragma once

#include <cstdint>

// Events show a block's tensor memory as a further part of its shared memory, column after column.

namespace ptxstep::ptx {

constexpr std::uint32_t tensor_memory_lanes = 128;
constexpr std::uint32_t tensor_memory_columns = 512;
constexpr std::uint32_t tensor_cell_bytes = 4;
constexpr std::uint64_t tensor_memory_bytes =
    std::uint64_t{tensor_memory_lanes} * tensor_memory_columns * tensor_cell_bytes;

}  // namespace ptxstep::ptx
