#include "snapshot/model/margin_writes.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// Returns the addresses from the first byte that changed to the last.
ByteRange changed_span(const Buffer& margin, const Blob& after) {
  ByteRange span;
  for (const std::uint64_t index : differing_pages(margin.contents, after)) {
    const Bytes old_bytes = margin.contents.read_page(index);
    const Bytes new_bytes = after.read_page(index);
    const std::uint64_t start = margin.address.value + index * page_size;
    for (std::size_t at = 0; at < old_bytes.size(); ++at) {
      if (old_bytes[at] != new_bytes[at]) {
        span.cover(start + at, start + at + 1);
      }
    }
  }
  return span;
}

/// One margin may fill the gap between two blocks, so its name does not say which was overrun. The
/// block that ends or begins nearest to the changes does.
const Buffer* block_nearest(const Launch& launch, const ByteRange& span) {
  const Buffer* nearest = nullptr;
  std::uint64_t least = UINT64_MAX;
  for (const Buffer& buffer : launch.buffers) {
    const std::uint64_t end = buffer.address.value + buffer.size();
    const bool is_below = end <= span.begin;
    // On a tie the block below is taken, since overruns are commoner than underruns.
    const std::uint64_t distance =
        is_below ? 2 * (span.begin - end) : 2 * (buffer.address.value - span.end) + 1;
    if (!is_margin(buffer) && distance < least) {
      nearest = &buffer;
      least = distance;
    }
  }
  return nearest;
}

Finding overrun_of(const Launch& launch, const Buffer& block, const ByteRange& span) {
  Finding finding{.kind = FindingKind::OutOfBounds, .buffer = block.name};
  const Tensor bytes{
      .name = block.name, .address = block.address, .shape = {block.size()}, .strides = {1}};
  const Tensor* intended = intended_tensor(tensors_in(launch, block), {span.begin});
  const Tensor& tensor = intended != nullptr ? *intended : bytes;
  Finding last;
  const std::string first_name = locate_in_tensor(finding, tensor, DeviceAddress{span.begin});
  const std::string last_name = locate_in_tensor(last, tensor, DeviceAddress{span.end - 1});
  const std::int64_t first_index = finding.index.value_or(0);
  finding.count = last.index.value_or(0) - first_index + 1;
  finding.address = tensor.address + static_cast<std::uint64_t>(first_index) * size_of(tensor.type);
  const std::string elements = first_name == last_name
                                   ? "at " + first_name
                                   : fmt::format("from {} to {}", first_name, last_name);
  finding.message =
      fmt::format("the kernel wrote {} of {} without faulting, {}; {} is {}",
                  span.begin < block.address.value ? "before the start" : "past the end",
                  tensor.name, elements, tensor.name, describe_shape(tensor));
  if (intended == nullptr) {
    finding.tensor.reset();
  }
  return finding;
}

}  // namespace

void add_margin_writes(const Launch& launch, Outcome& outcome) {
  for (const auto& [place, after] : outcome.changed) {
    const Buffer& margin = launch.buffers[place];
    const ByteRange span = is_margin(margin) ? changed_span(margin, after) : ByteRange{};
    const Buffer* block = span.is_empty() ? nullptr : block_nearest(launch, span);
    if (block == nullptr) {
      continue;
    }
    Finding overrun = overrun_of(launch, *block, span);
    // The checkers see every access, and say more of it.
    const auto reports_it = [&](const Finding& known) {
      return known.kind == FindingKind::OutOfBounds &&
             (known.ptx_line || (known.address == overrun.address && known.buffer == block->name));
    };
    if (std::ranges::none_of(outcome.findings, reports_it)) {
      outcome.findings.push_back(std::move(overrun));
    }
  }
}

}  // namespace ptxstep
