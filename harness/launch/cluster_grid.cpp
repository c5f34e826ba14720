#include "harness/launch/cluster_grid.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/launch/code_cache.hpp"
#include "harness/launch/module_facts.hpp"

namespace ptxstep {

LaunchShape in_blocks(LaunchShape shape, const ptx::KernelInfo& kernel) {
  const GridAndBlock given = shape.as_given();
  shape.grid = given.grid;
  shape.block = given.block;
  shape.given.reset();
  if (!kernel.blocks_are_clusters) {
    return shape;
  }
  // A product that is too large must stay so, to be refused.
  const auto times = [](std::uint64_t clusters, std::uint64_t blocks) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(clusters * blocks, UINT32_MAX));
  };
  const Dim3 cluster = kernel.required_cluster.value_or(Dim3{});
  shape.given = given;
  shape.grid = {times(given.grid.x, cluster.x), times(given.grid.y, cluster.y),
                times(given.grid.z, cluster.z)};
  if (given.block == Dim3{}) {
    shape.block = kernel.required_block.value_or(given.block);
  }
  return shape;
}

LaunchShape shape_in_blocks(const Launch& launch) {
  static thread_local CodeCache<bool> has_such_kernels;
  try {
    const auto search = [&] { return contains(launch.code->ptx_text(), ".blocksareclusters"); };
    if (has_such_kernels.get(launch.code, search)) {
      return in_blocks(launch.shape, ModuleFacts::of(launch.code)->kernel(launch.kernel));
    }
  } catch (const InputError&) {
    // Whatever runs the launch will say what is wrong with its code.
    return launch.shape;
  }
  return launch.shape;
}

}  // namespace ptxstep
