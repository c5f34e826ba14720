#include "snapshot/model/cluster_grid.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/syntax/parser.hpp"
#include "snapshot/model/code_cache.hpp"

namespace ptxstep {
namespace {

/// Returns all of the code's kernels if any has a grid that counts clusters, and otherwise none.
std::vector<ptx::KernelInfo> kernels_of_clusters(const Code& code) {
  try {
    const std::string text = code.ptx_text();
    if (!contains(text, ".blocksareclusters")) {
      return {};
    }
    return ptx::describe(ptx::parse_module(text, code.name)).kernels;
  } catch (const InputError&) {
    // The device that runs the launch will report what is wrong with its code.
    return {};
  }
}

}  // namespace

LaunchShape in_blocks(LaunchShape shape, const ptx::KernelInfo& kernel) {
  const GridAndBlock given = shape.as_given();
  shape.grid = given.grid;
  shape.block = given.block;
  shape.given.reset();
  if (!kernel.blocks_are_clusters) {
    return shape;
  }
  // Saturate, so that a grid that is too large is still refused.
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
  static thread_local CodeCache<std::vector<ptx::KernelInfo>> cache;
  const auto& kernels = cache.get(launch.code, [&] { return kernels_of_clusters(*launch.code); });
  const auto kernel = std::ranges::find(kernels, launch.kernel, &ptx::KernelInfo::name);
  return kernel != kernels.end() ? in_blocks(launch.shape, *kernel) : launch.shape;
}

}  // namespace ptxstep
