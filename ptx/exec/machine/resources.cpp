#include "ptx/exec/machine/resources.hpp"

namespace ptxstep::ptx {

void wake_resource_waiters(BlockState& block) {
  for (Warp& warp : block.warps) {
    for (Path& path : warp.paths) {
      if (path.state == Path::State::AwaitingResource) {
        path.state = Path::State::Ready;
        --path.pc;
      }
    }
  }
}

bool try_to_set_register_count(Warp& warp, std::uint32_t count) {
  std::uint32_t& spare = warp.block->resources.spare_registers.at(warp.index % partition_count);
  if (count > warp.register_count + spare) {
    return false;
  }
  const std::uint32_t before = std::exchange(warp.register_count, count);
  spare = spare + before - count;
  if (count < before) {
    wake_resource_waiters(*warp.block);
  }
  return true;
}

void release_resources_at_exit(const Site& site) {
  const BlockState& block = *site.warp.block;
  try_to_set_register_count(site.warp, 0);
  if (block.live_warps == 0 && block.resources.allocated_columns != 0) {
    raise_fault(site, FindingKind::Trap,
                fmt::format("the block exits with {} columns of tensor memory still allocated",
                            32 * std::popcount(block.resources.allocated_columns)));
  }
}

}  // namespace ptxstep::ptx
