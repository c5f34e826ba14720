#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ptxstep::ptx {

/// What the CPU's results for a GPU or an instruction rest on.
enum class Evidence : std::uint8_t { Hardware, PublishedResults, IsaAlone };

/// How a GPU's tensor cores add. docs/tensor-cores.md describes it.
struct TensorAdder {
  int fraction_bits = 0;   ///< The bits that each addend keeps, below the greatest exponent.
  unsigned f16_terms = 0;  ///< The products in one step. A step of tf32 has half as many.
  int least_exponent = 0;  ///< Addends are aligned to no lower exponent, however small they are.
  int least_f16_exponent = 0;  ///< The same, for an f16 result.
};

/// A GPU that the CPU can imitate: the best-known one of its architecture.
struct GpuModel {
  int architecture = 0;  ///< 90 for sm_90.
  std::string_view name;
  std::uint32_t multiprocessors = 0;
  std::uint32_t shared_kib = 0;          ///< The most shared memory that a block can have.
  std::uint32_t resident_warps = 0;      ///< In one multiprocessor.
  std::uint32_t resident_blocks = 0;     ///< Likewise.
  std::uint32_t max_cluster_blocks = 0;  ///< One if it has no clusters.
  TensorAdder adder;
  Evidence evidence = Evidence::IsaAlone;  ///< For its tensor cores.
};

/// The one architecture that the CPU matches bit for bit wherever the ISA leaves rounding open.
constexpr int measured_architecture = 90;

/// In order of architecture.
std::span<const GpuModel> gpu_models();
/// The model of that architecture, or else of the latest before it, or else the earliest.
const GpuModel& nearest_gpu_model(int architecture);

}  // namespace ptxstep::ptx
