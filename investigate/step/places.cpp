#include "investigate/step/places.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

std::uint64_t number_within(const Dim3& size, const Dim3& position) {
  return position.x + size.x * (position.y + std::uint64_t{size.y} * position.z);
}

}  // namespace

std::string file_of(const ptx::TracedKernel& kernel, const ptx::Origin& origin) {
  const auto& files = kernel.lowered().source_files;
  const auto found = files.find(origin.file);
  return origin.line != 0 && found != files.end() ? without(found->second, virtual_source_folder)
                                                  : "";
}

void set_place(Finding& finding, const Launch& launch, const ptx::TracedKernel& kernel,
               const ptx::Origin& origin, std::uint64_t thread) {
  const std::uint64_t block_size = launch.shape.block.volume();
  finding.file = file_of(kernel, origin);
  finding.line = origin.line != 0 ? std::optional(origin.line) : std::nullopt;
  finding.source = source_line(*launch.code, finding.file, origin.line);
  finding.ptx_line = origin.ptx_line;
  finding.block = position_in(launch.shape.grid, thread / block_size);
  finding.thread = position_in(launch.shape.block, thread % block_size);
}

std::uint64_t first_thread_of(const LaunchShape& shape, const Dim3& block) {
  return number_within(shape.grid, block) * shape.block.volume();
}

std::optional<std::uint64_t> thread_of(const LaunchShape& shape, const Finding& finding) {
  if (!finding.block || !finding.thread) {
    return std::nullopt;
  }
  return first_thread_of(shape, *finding.block) + number_within(shape.block, *finding.thread);
}

}  // namespace ptxstep
