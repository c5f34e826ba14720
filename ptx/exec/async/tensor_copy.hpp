#pragma once

#include <optional>

#include "ptx/exec/async/tensor_map.hpp"
#include "ptx/exec/math/reduction.hpp"

// Copies between a box of a tensor in global memory and a tile in shared memory.

namespace ptxstep::ptx {

/// What an instruction asks of a tensor map.
struct TensorRequest {
  std::uint64_t map_address = 0;
  std::uint32_t rank = 0;
  bool is_im2col = false;
  PerDimension<std::int64_t> start{};
  PerDimension<std::int64_t> offsets{};  ///< An im2col load adds these to each pixel's coordinates.
  std::vector<std::int64_t> rows{};  ///< For a gather or a scatter, the rows that make up the box.
};

/// Returns the number of bytes to count as complete at the mbarrier.
std::uint32_t load_tensor_box(const Site& site, const TensorRequest& request, std::uint64_t tile);

void store_tensor_box(const Site& site, const TensorRequest& request, std::uint64_t tile,
                      std::optional<math::Reduction> reduction);

}  // namespace ptxstep::ptx
