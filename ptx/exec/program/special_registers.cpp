#include "ptx/exec/program/special_registers.hpp"

#include <algorithm>
#include <array>

#include "ptx/exec/program/address_space.hpp"
#include "ptx/exec/program/op.hpp"

namespace ptxstep::ptx {
namespace {

using Place = const ThreadPlace&;

Dim3 divide_dimensions(const Dim3& a, const Dim3& b) { return {a.x / b.x, a.y / b.y, a.z / b.z}; }

Dim3 block_in_cluster(Place p) {
  return {p.block.x % p.cluster_size.x, p.block.y % p.cluster_size.y, p.block.z % p.cluster_size.z};
}

std::uint32_t number_in(const Dim3& size, const Dim3& position) {
  return position.x + size.x * (position.y + size.y * position.z);
}

std::uint32_t own_lane(Place p) { return 1U << (p.thread % warp_size); }
std::uint32_t low_word(std::uint64_t value) { return static_cast<std::uint32_t>(value); }

constexpr auto special_registers = std::to_array<SpecialRegister>({
    {"%tid", nullptr, [](Place p) { return position_in(p.block_size, p.thread); }},
    {"%ntid", nullptr, [](Place p) { return p.block_size; }},
    {"%ctaid", nullptr, [](Place p) { return p.block; }},
    {"%nctaid", nullptr, [](Place p) { return p.grid_size; }},
    {"%clusterid", nullptr, [](Place p) { return divide_dimensions(p.block, p.cluster_size); }},
    {"%nclusterid", nullptr,
     [](Place p) { return divide_dimensions(p.grid_size, p.cluster_size); }},
    {"%cluster_ctaid", nullptr, block_in_cluster},
    {"%cluster_nctaid", nullptr, [](Place p) { return p.cluster_size; }},
    {"%cluster_ctarank", [](Place p) { return number_in(p.cluster_size, block_in_cluster(p)); }},
    {"%cluster_nctarank", [](Place p) { return low_word(p.cluster_size.volume()); }},
    {"%is_explicit_cluster", [](Place p) { return p.has_cluster ? 1U : 0U; }},
    {"%laneid", [](Place p) { return p.thread % warp_size; }},
    {"%lanemask_eq", own_lane},
    {"%lanemask_lt", [](Place p) { return own_lane(p) - 1; }},
    {"%lanemask_le", [](Place p) { return 2 * own_lane(p) - 1; }},
    {"%lanemask_gt", [](Place p) { return ~(2 * own_lane(p) - 1); }},
    {"%lanemask_ge", [](Place p) { return ~(own_lane(p) - 1); }},
    {"%dynamic_smem_size", [](Place p) { return p.dynamic_shared_bytes; }},
    {"%total_smem_size", [](Place p) { return low_word(align_up(p.total_shared_bytes, 128)); },
     nullptr, true},
    {"%aggr_smem_size",
     [](Place p) { return low_word(p.total_shared_bytes + reserved_shared_bytes); }, nullptr, true},
    {"%current_graph_exec", [](Place) { return 0U; }},
    {"%reserved_smem_offset_begin", [](Place) { return 0U; }},
    {"%reserved_smem_offset_0", [](Place) { return 0U; }},
    {"%reserved_smem_offset_1", [](Place) { return 0U; }},
    {"%reserved_smem_offset_end", [](Place) { return 288U; }},
    {"%reserved_smem_offset_cap", [](Place) { return low_word(reserved_shared_bytes); }},
    {"%envreg1", [](Place p) { return low_word(p.grid_workspace >> 32); }},
    {"%envreg2", [](Place p) { return low_word(p.grid_workspace); }},
    {"%warpid", [](Place p) { return p.thread / warp_size; }, nullptr, true},
    {"%nwarpid", [](Place p) { return p.resident_warps; }, nullptr, true},
    {"%smid", [](Place p) { return number_in(p.grid_size, p.block) % p.multiprocessors; }, nullptr,
     true},
    {"%nsmid", [](Place p) { return p.multiprocessors; }, nullptr, true},
    {"%gridid", [](Place) { return 1U; }, nullptr, true},
});

}  // namespace

Dim3 first_block_of(const ThreadPlace& place, std::uint64_t number) {
  const Dim3& size = place.cluster_size;
  const Dim3 corner = position_in(divide_dimensions(place.grid_size, size), number);
  return {corner.x * size.x, corner.y * size.y, corner.z * size.z};
}

const SpecialRegister* find_special_register(std::string_view name) {
  const auto* found = std::ranges::find(special_registers, name, &SpecialRegister::name);
  return found == special_registers.end() ? nullptr : found;
}

bool is_performance_counter(std::string_view name) {
  return name.size() > 3 && name.starts_with("%pm") && name[3] >= '0' && name[3] <= '7' &&
         (name.size() == 4 || name.substr(4) == "_64");
}

bool is_other_special_register(std::string_view name) { return name.starts_with("%envreg"); }

}  // namespace ptxstep::ptx
