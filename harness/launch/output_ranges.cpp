#include "harness/launch/output_ranges.hpp"

#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// A GPU copies and hashes this much in less time than it takes to start a kernel.
constexpr std::uint64_t cheap_to_watch = 256 * kib;

bool holds_stated_output(const Launch& launch, const Buffer& buffer) {
  return std::ranges::any_of(tensors_in(launch, buffer), [](const Tensor* tensor) {
    return tensor->role == TensorRole::Output || tensor->role == TensorRole::InPlace;
  });
}

}  // namespace

std::vector<OutputRange> output_ranges(const Launch& launch, const Outcome& outcome) {
  std::vector<OutputRange> ranges;
  for (std::size_t place = 0; place < launch.buffers.size(); ++place) {
    const Buffer& buffer = launch.buffers[place];
    if (buffer.kind == MemoryKind::ConstantVariable) {
      continue;
    }
    const std::vector<std::uint64_t> pages =
        differing_pages(buffer.contents, outcome.contents_after(launch, place));
    const bool is_mostly_written = 2 * pages.size() >= buffer.contents.page_count();
    const bool may_be_rewritten =
        pages.empty() && (outcome.changed.empty() || holds_stated_output(launch, buffer));
    if (buffer.size() <= cheap_to_watch || is_mostly_written || may_be_rewritten) {
      ranges.push_back({place, {0, buffer.size()}});
      continue;
    }
    for (const std::uint64_t page : pages) {
      const std::uint64_t start = page * page_size;
      ranges.push_back({place, {start, start + buffer.contents.page_length(page)}});
    }
  }
  return ranges;
}

}  // namespace ptxstep
