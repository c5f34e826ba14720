#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/bytes.hpp"

namespace ptxstep {

// The arena holds two counters, which copies use in turn; then a table with each page's slot; then
// the slots; then a hash of each part of each slot, or 0 where that is not known.
constexpr std::uint64_t mirror_table_offset = 256;
constexpr std::uint64_t mirror_slots_offset = 32 * mib;
constexpr std::uint64_t mirror_hash_bytes_per_slot = 128;
constexpr std::uint32_t page_of_zeros = 0xFFFFFFFF;
constexpr unsigned mirror_block_size = 512;

/// The parameters of `mirror_pages`, which runs one block for each page.
struct MirrorJob {
  /// Those beyond the last have a first page that no block reaches.
  struct Range {
    std::uint32_t first_page = UINT32_MAX;
    std::uint32_t first_slot = 0;
    std::uint64_t address = 0;
    std::uint64_t size = 0;
  };
  /// In place of a counter, when all pages fit and each range has its own slots.
  static constexpr std::uint32_t no_counter = 2;

  std::uint64_t arena = 0;
  std::uint64_t marker = 0;
  std::uint64_t number = 0;
  std::uint32_t counter = no_counter;
  std::uint32_t slots = 0;
  std::array<Range, 33> ranges{};
};
static_assert(sizeof(MirrorJob) == 824);

std::string mirror_ptx();

}  // namespace ptxstep
