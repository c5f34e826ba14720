#include "ptx/exec/program/gpu_model.hpp"

#include <algorithm>
#include <array>

namespace ptxstep::ptx {
namespace {

// Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores", give these parameters.
constexpr TensorAdder volta_adder{23, 4, -133, -19};
constexpr TensorAdder ampere_adder{24, 8, -132, -20};
constexpr TensorAdder hopper_adder{25, 16, -133, -21};

constexpr auto all_gpu_models = std::to_array<GpuModel>({
    {70, "V100", 80, 96, 64, 32, 1, volta_adder, Evidence::PublishedResults},
    {75, "T4", 40, 64, 32, 16, 1, ampere_adder},
    {80, "A100", 108, 163, 64, 32, 1, ampere_adder, Evidence::PublishedResults},
    {86, "RTX 3090", 82, 99, 48, 16, 1, ampere_adder},
    {87, "Jetson AGX Orin", 16, 163, 48, 16, 1, ampere_adder},
    {89, "RTX 4090", 128, 99, 48, 24, 1, ampere_adder, Evidence::PublishedResults},
    {90, "H100", 132, 227, 64, 32, 16, hopper_adder, Evidence::Hardware},
    {100, "B200", 148, 227, 64, 32, 16, hopper_adder, Evidence::PublishedResults},
    {103, "B300", 148, 227, 64, 32, 16, hopper_adder},
    {110, "Jetson Thor", 20, 227, 48, 24, 16, hopper_adder},
    {120, "RTX 5090", 170, 99, 48, 24, 16, hopper_adder},
    {121, "GB10", 48, 99, 48, 24, 16, hopper_adder},
});

}  // namespace

std::span<const GpuModel> gpu_models() { return all_gpu_models; }

const GpuModel& nearest_gpu_model(int architecture) {
  const auto* later =
      std::ranges::upper_bound(all_gpu_models, architecture, {}, &GpuModel::architecture);
  return later == all_gpu_models.begin() ? *later : *std::prev(later);
}

}  // namespace ptxstep::ptx
