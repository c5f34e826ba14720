#include "harness/cpu/executor_input.hpp"

#include <map>

#include "harness/compile/options.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// Pairs each block with the margin that begins at its end.
std::map<std::size_t, std::size_t> margins_after_blocks(const Launch& launch) {
  std::map<DeviceAddress, std::size_t> margins;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    if (is_margin(launch.buffers[i])) {
      margins[launch.buffers[i].address] = i;
    }
  }
  std::map<std::size_t, std::size_t> pairs;
  for (std::size_t i = 0; i < launch.buffers.size() && !margins.empty(); ++i) {
    const Buffer& block = launch.buffers[i];
    if (block.bounds == Bounds::Block && block.size() != 0) {
      if (const auto margin = margins.extract(block.address + block.size())) {
        pairs[i] = margin.mapped();
      }
    }
  }
  return pairs;
}

/// Only the last page of `head` is copied.
Blob joined_blobs(const Blob& head, const Blob& tail) {
  const std::uint64_t whole_pages = head.size() / page_size;
  std::vector<Blob::Page> pages;
  for (const Blob::Page& page : head.pages()) {
    if (page.index < whole_pages) {
      pages.push_back(page);
    }
  }
  return Blob(head.size() + tail.size(), std::move(pages))
      .with_bytes(whole_pages * page_size,
                  head.read(whole_pages * page_size, head.size() % page_size))
      .with_bytes(head.size(), tail.read_all());
}

}  // namespace

ptx::LoweringOptions cpu_lowering_of(const Launch& launch, bool is_observed) {
  return {.contract = !forbids_contraction(*launch.code),
          .observed = is_observed,
          .modelled_architecture = launch.recorded_architecture};
}

std::vector<Buffer> heap_buffers_in(const ptx::GlobalMemory& memory) {
  std::vector<Buffer> buffers;
  for (const auto& [number, region] : memory.heap().live()) {
    buffers.push_back({.name = fmt::format("malloc{}", number),
                       .address = {region->address()},
                       .kind = MemoryKind::Heap,
                       .contents = region->contents(),
                       .type = ElementType::U8});
  }
  return buffers;
}

std::vector<ptx::Region> cpu_regions_of(const Launch& launch) {
  std::vector<ptx::Region> regions;
  regions.reserve(launch.buffers.size());
  for (const Buffer& buffer : launch.buffers) {
    regions.push_back({buffer.name, buffer.address, buffer.contents, buffer.symbol,
                       buffer.kind == MemoryKind::Heap});
  }
  for (const auto& [block, margin] : margins_after_blocks(launch)) {
    regions[block].contents =
        joined_blobs(regions[block].contents, std::exchange(regions[margin].contents, {}));
  }
  return regions;
}

std::vector<Blob> buffer_contents_in(const ptx::GlobalMemory& memory, const Launch& launch) {
  std::vector<Blob> contents;
  contents.reserve(launch.buffers.size());
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    // What freed memory holds is no result.
    const Buffer& buffer = launch.buffers[i];
    contents.push_back(memory.heap().was_freed(buffer.address.value) ? buffer.contents
                                                                     : memory.contents(i));
  }
  for (const auto& [block, margin] : margins_after_blocks(launch)) {
    const std::uint64_t size = launch.buffers[block].size();
    contents[margin] = contents[block].slice(size, launch.buffers[margin].size());
    contents[block] = contents[block].slice(0, size);
  }
  return contents;
}

}  // namespace ptxstep
