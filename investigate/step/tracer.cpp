#include "investigate/step/tracer.hpp"

#include <cstring>
#include <utility>

#include "harness/launch/module_facts.hpp"

namespace ptxstep {

std::shared_ptr<const ptx::TracedKernel> traced_kernel_of(const Launch& launch) {
  if (launch.shape.grid.volume() > UINT32_MAX / launch.shape.block.volume()) {
    throw UnsupportedError("a launch of more than {} threads cannot be traced", UINT32_MAX);
  }
  return std::make_shared<const ptx::TracedKernel>(ModuleFacts::of(launch.code)->module(),
                                                   launch.kernel);
}

HashDifference compare_hashes(const Blob& a, const Blob& b, std::uint64_t block_size,
                              std::size_t maximum) {
  constexpr std::size_t hash_size = sizeof(std::uint32_t);
  HashDifference difference;
  if (a.size() != b.size()) {
    return difference;
  }
  std::uint64_t last_block = UINT64_MAX;
  for (const std::uint64_t page : differing_pages(a, b)) {
    const Bytes of_a = a.read_page(page);
    const Bytes of_b = b.read_page(page);
    for (std::size_t at = 0; at + hash_size <= of_a.size(); at += hash_size) {
      if (std::memcmp(&of_a[at], &of_b[at], hash_size) == 0) {
        continue;
      }
      const std::uint64_t thread = (page * page_size + at) / hash_size;
      ++difference.thread_count;
      if (std::exchange(last_block, thread / block_size) != thread / block_size &&
          ++difference.block_count <= maximum) {
        difference.threads.push_back(thread);
      }
    }
  }
  return difference;
}

}  // namespace ptxstep
