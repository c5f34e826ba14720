#include "check/races/access_history.hpp"

#include <algorithm>

namespace ptxstep::ptx {

namespace {

template <typename T>
void repeat_each(std::vector<T>& items, std::size_t times) {
  std::vector<T> repeated;
  repeated.reserve(items.size() * times);
  for (const T& item : items) {
    repeated.insert(repeated.end(), times, item);
  }
  items = std::move(repeated);
}

enum class ByteUse : std::uint8_t { None, Read, Written };

ByteUse use_of_byte(const AccessHistory::Page& page, std::size_t offset) {
  const std::size_t cell = offset >> page.shift;
  if (!page.stores.empty() && page.stores[cell].time != 0) {
    return ByteUse::Written;
  }
  ByteUse use = ByteUse::None;
  for (std::size_t i = 0; !page.others.empty() && i < page.others[cell].size(); ++i) {
    if (const ShadowAccess& access = page.others[cell][i]; access.time != 0) {
      use = std::max(use, access.writes ? ByteUse::Written : ByteUse::Read);
    }
  }
  return use;
}

}  // namespace

bool AccessHistory::have_conflict(std::span<const Page* const> pages) {
  const std::size_t step = 1U << std::ranges::min(pages, {}, &Page::shift)->shift;
  std::array<ByteUse, shadow_page_bytes> earlier{};
  for (const Page* each : pages) {
    for (std::size_t offset = 0; offset < shadow_page_bytes; offset += step) {
      const ByteUse use = use_of_byte(*each, offset);
      const ByteUse strongest = std::max(use, earlier[offset]);
      if (std::min(use, earlier[offset]) != ByteUse::None && strongest == ByteUse::Written) {
        return true;
      }
      earlier[offset] = strongest;
    }
  }
  return false;
}

void AccessHistory::Page::refine(unsigned finer_shift) {
  repeat_each(stores, 1U << (shift - finer_shift));
  repeat_each(others, 1U << (shift - finer_shift));
  for (const auto& [key, lanes] : std::exchange(identical, {})) {
    const auto& [cell, block, warp] = key;
    for (std::size_t part = 0; part < 1U << (shift - finer_shift); ++part) {
      identical[{cell << (shift - finer_shift) | part, block, warp}] = lanes;
    }
  }
  overflow_reads.refine(std::size_t{1} << (shift - finer_shift));
  shift = finer_shift;
}

std::optional<ShadowAccess> AccessHistory::last_store(std::uint64_t offset) {
  const Page& holder = page(offset);
  const std::size_t cell = offset % shadow_page_bytes >> holder.shift;
  ShadowAccess last = holder.stores.empty() ? ShadowAccess{} : holder.stores[cell];
  for (const ShadowAccess& other :
       holder.others.empty() ? std::array<ShadowAccess, 2>{} : holder.others[cell]) {
    last = other.changes && other.time >= last.time ? other : last;
  }
  return last.time != 0 ? std::optional(last) : std::nullopt;
}

void AccessHistory::reset() {
  for (auto& [number, each] : pages_.all()) {
    each.stores.clear();
    each.others.clear();
    each.overflow_reads.clear();
    each.identical.clear();
  }
}

}  // namespace ptxstep::ptx
