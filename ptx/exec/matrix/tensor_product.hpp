#pragma once

#include "ptx/exec/matrix/product.hpp"
#include "ptx/exec/matrix/tensor_memory.hpp"

// tcgen05.mma, whose types and shape are known only when it runs.

namespace ptxstep::ptx::matrix {

enum class ProductKind : std::uint8_t { F16, TF32, F8F6F4, I8, MxF8F6F4, MxF4, MxF4NvF4 };

/// The operands of one tcgen05.mma.
struct TensorProduct {
  ProductKind kind = ProductKind::F16;
  std::uint32_t group_size = 1;
  std::uint32_t descriptor = 0;  ///< The instruction descriptor.
  TensorCell d;
  std::optional<TensorCell> a_cell;  ///< Set if A is in tensor memory.
  std::uint64_t a_descriptor = 0;
  std::uint64_t b_descriptor = 0;
  bool adds = false;
  int halvings = 0;  ///< How often D is halved before the product is added.
  /// A bit for each lane of each block that keeps its old values.
  std::array<std::uint32_t, 8> disabled_lanes{};
  unsigned scaled_blocks = 0;
  TensorCell a_scales;
  TensorCell b_scales;
};

void run_tensor_product(const Site& site, const TensorProduct& given);

}  // namespace ptxstep::ptx::matrix
