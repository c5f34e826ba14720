#include "ptx/exec/matrix/tensor_memory.hpp"

#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/resources.hpp"
#include "ptx/exec/machine/window.hpp"

namespace ptxstep::ptx::matrix {
namespace {

constexpr std::uint32_t columns_per_unit = 32;

/// Returns a bit for each unit of `count` columns, from column zero on.
std::uint32_t units_of(const Site& site, std::uint32_t count) {
  if (count < columns_per_unit || count > tensor_memory_columns || !std::has_single_bit(count)) {
    raise_fault(
        site, FindingKind::Trap,
        fmt::format("tensor memory comes in powers of two from 32 to 512 columns, not {}", count));
  }
  return (1U << count / columns_per_unit) - 1;
}

/// The offset of the first cell in the window that `window_on` gives.
std::uint64_t checked_offset(const Site& site, const BlockState& block, const Access& access,
                             TensorCell first, std::uint32_t count) {
  const bool exists =
      first.lane + count <= tensor_memory_lanes && first.column < tensor_memory_columns;
  if (!exists || (block.resources.allocated_columns >> first.column / columns_per_unit & 1U) == 0) {
    raise_fault(site, FindingKind::OutOfBounds,
                fmt::format("{} lane {}, column {} of tensor memory, which {}",
                            verb_for(access.kind), first.lane + count - 1, first.column,
                            exists ? "is not allocated" : "has 128 lanes and 512 columns"));
  }
  const LaunchState& launch = *block.launch;
  return launch.tensor_memory().begin - launch.shared_begin +
         (std::uint64_t{first.column} * tensor_memory_lanes + first.lane) * tensor_cell_bytes;
}

Window window_on(BlockState& block) {
  return {
      .space = Space::Shared, .host = &block.shared[block.launch->shared_begin], .owner = &block};
}

}  // namespace

std::span<BlockState> blocks_of_group(const Site& site, std::uint32_t size) {
  BlockState& own = *site.warp.block;
  const std::uint32_t first = own.cluster_rank / size * size;
  if (first + size > own.cluster->blocks.size()) {
    raise_fault(site, FindingKind::Trap,
                ".cta_group::2 needs a cluster with an even number of blocks");
  }
  return std::span(own.cluster->blocks).subspan(first, size);
}

std::optional<std::uint32_t> try_to_allocate(const Site& site, std::uint32_t count) {
  BlockResources& resources = site.warp.block->resources;
  if (!resources.may_allocate) {
    raise_fault(site, FindingKind::Trap,
                "the block allocates tensor memory after it has given up its permit");
  }
  const std::uint32_t units = units_of(site, count);
  for (std::uint32_t column = 0; column < tensor_memory_columns; column += count) {
    if (const std::uint32_t wanted = units << column / columns_per_unit;
        (resources.allocated_columns & wanted) == 0) {
      resources.allocated_columns |= wanted;
      return column;
    }
  }
  return std::nullopt;
}

void deallocate(const Site& site, TensorCell first, std::uint32_t count) {
  BlockState& block = *site.warp.block;
  const std::uint32_t units = units_of(site, count);
  const bool is_start =
      first.column % columns_per_unit == 0 && first.column < tensor_memory_columns;
  const std::uint32_t freed = is_start ? units << first.column / columns_per_unit : UINT32_MAX;
  if ((freed & ~block.resources.allocated_columns) != 0) {
    raise_fault(site, FindingKind::OutOfBounds,
                fmt::format("it frees {} columns of tensor memory from column {}, which are not "
                            "all allocated",
                            count, first.column));
  }
  // Another block may get these columns at once, so freeing them counts as writing to them.
  for (std::uint32_t column = 0; column < count && observer_of(site.warp) != nullptr; ++column) {
    locate_cells(site, block, {AccessKind::Store, Space::Shared, tensor_cell_bytes},
                 {0, first.column + column}, tensor_memory_lanes);
  }
  block.resources.allocated_columns &= ~freed;
  wake_resource_waiters(block);
}

std::byte* locate_cells(const Site& site, BlockState& block, const Access& access, TensorCell first,
                        std::uint32_t count) {
  const std::uint64_t offset = checked_offset(site, block, access, first, count);
  const std::uint64_t length = std::uint64_t{count} * tensor_cell_bytes;
  const Spread spread{window_on(block), offset, {}, {offset, offset + length}};
  if (observer_of(site.warp) != nullptr) {
    tell_observer(site.op, site.warp, 1U << site.lane, access, length, spread);
  }
  return spread.first();
}

std::array<std::byte*, warp_size> locate_warps_cells(
    const Op& op, Warp& warp, const Access& access,
    const std::array<TensorCell, warp_size>& cells) {
  const std::uint32_t own = warp.index % partition_count * warp_size;
  Spread spread{window_on(*warp.block)};
  std::array<std::byte*, warp_size> pointers{};
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    const Site site{op, warp, lane};
    if (cells[lane].lane - own >= warp_size) {
      raise_fault(
          site, FindingKind::OutOfBounds,
          fmt::format("{} lane {} of tensor memory, but warp {} can reach only lanes {} to {}",
                      verb_for(access.kind), cells[lane].lane, warp.index, own,
                      own + warp_size - 1));
    }
    const std::uint64_t offset = checked_offset(site, *warp.block, access, cells[lane], 1);
    spread.first_offset = lane == 0 ? offset : spread.first_offset;
    spread.distances[lane] = static_cast<std::int32_t>(offset - spread.first_offset);
    spread.range.cover(offset, offset + tensor_cell_bytes);
    pointers[lane] = spread.window.host + offset;
  }
  if (observer_of(warp) != nullptr) {
    tell_observer(op, warp, all_lanes, access, access.size, spread);
  }
  return pointers;
}

}  // namespace ptxstep::ptx::matrix
