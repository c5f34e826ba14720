// A warp-specialised GEMM from CUTLASS, for ARCH 90 or 100. The program needs no GPU: it prints the
// launch that CUTLASS would make for the sizes M N K, as lines of JSON.

#include <cstdio>
#include <cstring>

#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace epilogue = cutlass::epilogue::collective;
namespace mainloop = cutlass::gemm::collective;

using Arch = std::conditional_t<ARCH == 90, cutlass::arch::Sm90, cutlass::arch::Sm100>;
using Tile = cute::Shape<cute::Int<ARCH == 90 ? 128 : 256>, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using TensorCores = cutlass::arch::OpClassTensorOp;
using EpilogueSchedule =
    std::conditional_t<ARCH == 90, cutlass::epilogue::TmaWarpSpecializedCooperative,
                       epilogue::EpilogueScheduleAuto>;
using MainloopSchedule =
    std::conditional_t<ARCH == 90, cutlass::gemm::KernelTmaWarpSpecializedCooperative,
                       mainloop::KernelScheduleAuto>;
using Epilogue = epilogue::CollectiveBuilder<Arch, TensorCores, Tile, Cluster,
                                             epilogue::EpilogueTileAuto, float, float, void, Rows,
                                             4, float, Rows, 4, EpilogueSchedule>::CollectiveOp;
using Stages = mainloop::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>;
using Mainloop = mainloop::CollectiveBuilder<Arch, TensorCores, Half, Rows, 8, Half,
                                             cutlass::layout::ColumnMajor, 8, float, Tile, Cluster,
                                             Stages, MainloopSchedule>::CollectiveOp;
using Kernel =
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;

template __global__ void cutlass::device_kernel<Kernel>(CUTLASS_GRID_CONSTANT const Kernel::Params);

/// Stands for the driver's. It leaves the address in the map, and prints the rest.
extern "C" CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type,
                                           cuuint32_t /*rank*/, void* address,
                                           const cuuint64_t* sizes, const cuuint64_t* pitches,
                                           const cuuint32_t* box, const cuuint32_t* /*steps*/,
                                           CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                           CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  *map = {};
  std::memcpy(map, &address, sizeof address);
  std::printf(R"({"address": %zu, "type": %d, "swizzle": %d, "shape": [%lu, %lu, %lu], )"
              R"("pitches": [%lu, %lu], "box": [%u, %u, %u]})"
              "\n",
              reinterpret_cast<size_t>(address), type, swizzle, sizes[2], sizes[1], sizes[0],
              pitches[1], pitches[0], box[2], box[1], box[0]);
  return CUDA_SUCCESS;
}

template <typename T>
T* buffer_number(size_t number) {
  return reinterpret_cast<T*>(number << 56U | 0xB0F000U);
}

int main(int /*count*/, char** words) {
  const int m = std::atoi(words[1]);
  const int n = std::atoi(words[2]);
  const int k = std::atoi(words[3]);
  Kernel::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      {m, n, k, 1},
      {buffer_number<Half>(1), {k, {}, m * k}, buffer_number<Half>(2), {k, {}, n * k}},
      {{}, nullptr, {}, buffer_number<float>(3), {n, {}, m * n}}};
  arguments.hw_info.sm_count = 132;
  const Kernel::Params parameters = Kernel::to_underlying_arguments(arguments, nullptr);
  const dim3 grid = Kernel::get_grid_shape(parameters);
  std::printf(R"({"grid": [%u, %u, %u], "block": %u, "shared_bytes": %d, "parameters": ")", grid.x,
              grid.y, grid.z, Kernel::get_block_shape().x, int{Kernel::SharedStorageSize});
  for (size_t i = 0; i < sizeof parameters; ++i) {
    std::printf("%02x", reinterpret_cast<const unsigned char*>(&parameters)[i]);
  }
  std::puts("\"}");
}
