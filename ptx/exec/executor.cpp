#include "ptx/exec/executor.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/exec/instructions/table.hpp"
#include "ptx/exec/lower/lower.hpp"
#include "ptx/exec/machine/grid.hpp"
#include "ptx/exec/machine/variables.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

// The limits that all GPUs share.
constexpr std::uint64_t max_block_threads = 1024;
constexpr Dim3 largest_block{1024, 1024, 64};
constexpr Dim3 largest_grid{INT32_MAX, 65535, 65535};

void check_extent(std::string_view what, const Dim3& size, const Dim3& limit) {
  if (size.x == 0 || size.y == 0 || size.z == 0 || size.x > limit.x || size.y > limit.y ||
      size.z > limit.z) {
    throw InputError("a {} of {} is not allowed: each size must be from 1 up to {}", what,
                     to_string(size), to_string(limit));
  }
}

void check_block(const KernelInfo& kernel, const Dim3& block) {
  check_extent("block", block, largest_block);
  const std::uint64_t limit =
      std::min(max_block_threads, kernel.max_threads.value_or(max_block_threads));
  if (block.volume() > limit) {
    throw InputError("a block of {} has {} threads, but {} allows at most {}", to_string(block),
                     block.volume(), kernel.name, limit);
  }
  if (kernel.required_block && block != *kernel.required_block) {
    throw InputError("{} requires a block of {}, not {}", kernel.name,
                     to_string(*kernel.required_block), to_string(block));
  }
}

void check_cluster(const KernelInfo& kernel, const GpuModel& model, const Dim3& cluster,
                   const Dim3& grid) {
  const std::uint32_t max_cluster_blocks = model.max_cluster_blocks;
  if (max_cluster_blocks == 1 && cluster.volume() > 1) {
    throw InputError("sm_{} has no clusters", model.architecture);
  }
  check_extent("cluster", cluster, grid);
  if (kernel.required_cluster && cluster != *kernel.required_cluster) {
    throw InputError("{} requires a cluster of {}, not {}", kernel.name,
                     to_string(*kernel.required_cluster), to_string(cluster));
  }
  if (cluster.volume() > max_cluster_blocks || grid.x % cluster.x != 0 || grid.y % cluster.y != 0 ||
      grid.z % cluster.z != 0) {
    throw InputError("a cluster of {} must divide the grid {} and have at most {} blocks",
                     to_string(cluster), to_string(grid), max_cluster_blocks);
  }
}

std::uint32_t multiprocessors_for(const LoweredKernel& kernel, const LaunchInput& launch) {
  return launch.multiprocessors != 0 ? launch.multiprocessors : kernel.model->multiprocessors;
}

void check_resources(const LoweredKernel& kernel, const LaunchInput& launch) {
  const GpuModel& model = *kernel.model;
  const std::uint64_t max_shared_bytes = model.shared_kib * kib;
  if (kernel.static_shared_bytes + launch.shared_bytes > max_shared_bytes) {
    throw InputError(
        "{} of static and {} of dynamic shared memory exceed a block's {} on sm_{}, by {}",
        format_size(kernel.static_shared_bytes), format_size(launch.shared_bytes),
        format_size(max_shared_bytes), model.architecture,
        format_size(kernel.static_shared_bytes + launch.shared_bytes - max_shared_bytes));
  }
  const std::uint64_t register_bytes =
      kernel.registers.size() * divide_up(launch.block.volume(), warp_size);
  if (register_bytes > max_register_bytes) {
    throw UnsupportedError("{} needs {} of registers for a block of {}, and the CPU's limit is {}",
                           kernel.info.name, format_size(register_bytes), to_string(launch.block),
                           format_size(max_register_bytes));
  }
  if (launch.parameters.size() < kernel.parameter_bytes) {
    throw InputError("{} takes {} bytes of parameters, but the launch has {}", kernel.info.name,
                     kernel.parameter_bytes, launch.parameters.size());
  }
  const std::uint64_t resident =
      max_resident_blocks(model, launch.block, multiprocessors_for(kernel, launch));
  if (launch.cooperative && launch.grid.volume() > resident) {
    throw UnsupportedError("the CPU holds at most {} blocks of {} in a cooperative launch, not {}",
                           resident, to_string(launch.block), launch.grid.volume());
  }
  // Since sm_80, each block also has some shared memory that the system reserves.
  const std::uint64_t reserved = model.architecture >= 80 ? reserved_shared_bytes : 0;
  const std::uint64_t taken = kernel.static_shared_bytes + launch.shared_bytes + reserved;
  const std::uint64_t fitting = multiprocessors_for(kernel, launch) *
                                ((max_shared_bytes + reserved) / std::max<std::uint64_t>(taken, 1));
  if (launch.cooperative && launch.grid.volume() > fitting) {
    throw InputError(
        "a cooperative launch must fit at once, and sm_{} has shared memory for {} such blocks, "
        "not {}",
        model.architecture, fitting, launch.grid.volume());
  }
}

/// Returns the byte ranges of the functions' registers in a register file. Adjacent ranges are
/// merged, so that clearing them for each warp is cheap.
std::vector<FrameRange> variable_registers_of(const LoweredKernel& kernel) {
  std::vector<FrameRange> registers;
  for (const auto& [address, function] : kernel.functions) {
    for (const auto& [slot, type] : function.registers) {
      const std::uint32_t lane_bytes = width_of(type) == 8 ? 8 : 4;
      registers.push_back(
          {slot, type == Type::Pred ? std::uint32_t{sizeof(LaneMask)} : warp_size * lane_bytes});
    }
  }
  std::ranges::sort(registers, {}, &FrameRange::offset);
  std::vector<FrameRange> joined;
  for (const FrameRange& range : registers) {
    if (!joined.empty() && joined.back().offset + joined.back().size == range.offset) {
      joined.back().size += range.size;
    } else {
      joined.push_back(range);
    }
  }
  return joined;
}

bool uses_stacks(const LoweredKernel& kernel) {
  return kernel.functions.size() > 1 || kernel.functions.at(kernel.address).frame_size != 0 ||
         std::ranges::any_of(kernel.ops,
                             [](const Op& op) { return op.modes.space == Space::Local; });
}

/// Cooperative groups keep a grid's barrier in memory that the driver provides.
std::uint64_t grid_workspace_in(GlobalMemory& memory) {
  const std::string symbol = "(grid workspace)";
  constexpr std::uint64_t size = 64;
  MappedRegion* found = memory.find_symbol(symbol);
  MappedRegion& region = found != nullptr ? *found : memory.place(symbol, Blob(size));
  std::ranges::fill(region.bytes(0, region.size(), true), std::byte{0});
  return region.address();
}

/// Throws for a launch that a GPU would refuse. Returns the cluster size, if it has clusters.
std::optional<Dim3> checked_cluster(const LoweredKernel& kernel, const LaunchInput& launch,
                                    const RunOptions& options) {
  const auto cluster = launch.cluster ? launch.cluster : kernel.info.required_cluster;
  check_extent("grid", launch.grid, largest_grid);
  check_block(kernel.info, launch.block);
  if (cluster) {
    check_cluster(kernel.info, *kernel.model, *cluster, launch.grid);
  }
  check_resources(kernel, launch);
  for (const Dim3& block : options.blocks) {
    if (block.x >= launch.grid.x || block.y >= launch.grid.y || block.z >= launch.grid.z) {
      throw InputError("there is no block {} in a grid of {}", to_string(block),
                       to_string(launch.grid));
    }
  }
  return cluster;
}

}  // namespace

Program::Program(const Module& module, std::string_view kernel, LoweringOptions options)
    : lowered_(std::make_shared<const LoweredKernel>(
          lower_kernel(module, module.kernel(kernel), options, lower_instruction))) {}

std::uint64_t thread_count(const Program& program, const LaunchInput& launch,
                           const RunOptions& options) {
  const Dim3 cluster = checked_cluster(program.lowered(), launch, options).value_or(Dim3{});
  return worker_count(program.lowered(), {.grid_size = launch.grid, .cluster_size = cluster},
                      options);
}

RunResult run(const Program& program, const LaunchInput& launch, GlobalMemory& memory,
              const RunOptions& options) {
  const LoweredKernel& kernel = program.lowered();
  const std::optional<Dim3> cluster = checked_cluster(kernel, launch, options);

  LaunchState state;
  state.kernel = &kernel;
  state.memory = &memory;
  state.observer = options.observer;
  RandomSchedule random(options.seed);
  state.random = options.seed != 0 ? &random : nullptr;
  state.variable_registers = variable_registers_of(kernel);
  state.uses_stacks = uses_stacks(kernel);
  state.textures.assign(launch.textures.begin(), launch.textures.end());
  state.parameters = to_bytes(launch.parameters.first(kernel.parameter_bytes));
  state.registers = kernel.registers;
  state.shared_begin = kernel.uses_reserved_shared ? 0 : reserved_shared_bytes;
  state.shared_end = launch.shared_bytes != 0 ? kernel.dynamic_shared_start + launch.shared_bytes
                                              : reserved_shared_bytes + kernel.static_shared_bytes;
  state.place = {
      .grid_size = launch.grid,
      .cluster_size = cluster.value_or(Dim3{}),
      .block_size = launch.block,
      .has_cluster = cluster.has_value(),
      .dynamic_shared_bytes = launch.shared_bytes,
      .total_shared_bytes = static_cast<std::uint32_t>(state.shared_end - reserved_shared_bytes),
      .grid_workspace = launch.cooperative ? grid_workspace_in(memory) : 0,
      .multiprocessors = multiprocessors_for(kernel, launch),
      .resident_warps = kernel.model->resident_warps};
  memory.heap().set_capacity(launch.heap_bytes);

  VariableBinding variables(state);
  RunResult result = run_grid(state, options);
  variables.restore_function_addresses();
  return result;
}

}  // namespace ptxstep::ptx
