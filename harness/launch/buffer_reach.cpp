#include "harness/launch/buffer_reach.hpp"

#include <algorithm>
#include <cstring>

namespace ptxstep {

std::optional<std::size_t> BufferReach::target_of(const std::vector<Buffer>& buffers,
                                                  std::uint64_t address) {
  const auto after =
      std::ranges::upper_bound(buffers, DeviceAddress{address}, {}, &Buffer::address);
  if (after == buffers.begin() ||
      address - std::prev(after)->address.value > std::prev(after)->size()) {
    return std::nullopt;
  }
  return static_cast<std::size_t>(after - buffers.begin()) - 1;
}

void BufferReach::add_targets_in(const std::vector<Buffer>& buffers, ByteSpan bytes,
                                 std::size_t stride, std::set<std::size_t>& places) {
  if (buffers.empty()) {
    return;
  }
  // A program may keep tags in a pointer's upper 16 bits.
  constexpr std::uint64_t address_bits = (std::uint64_t{1} << 48) - 1;
  const std::uint64_t lowest = buffers.front().address.value;
  const std::uint64_t span = buffers.back().address.value + buffers.back().size() - lowest;
  const std::byte* const start = bytes.data();
  for (std::size_t at = 0, size = bytes.size(); at + sizeof(std::uint64_t) <= size; at += stride) {
    std::uint64_t word = 0;
    std::memcpy(&word, start + at, sizeof(word));
    word &= address_bits;
    if (const auto target = word - lowest <= span ? target_of(buffers, word) : std::nullopt) {
      places.insert(*target);
    }
  }
}

const std::set<std::size_t>& BufferReach::targets_of(const std::vector<Buffer>& buffers,
                                                     std::size_t place) {
  const Buffer& buffer = buffers[place];
  Scan& scan = scans_[place];
  // A buffer of bytes may hold packed structs, whose pointers are not aligned.
  const std::size_t stride =
      std::min<std::size_t>(size_of(buffer.type.value_or(ElementType::U8)), 8);
  Digest last;
  for (const std::uint64_t index : differing_pages(buffer.contents, scan.contents)) {
    // A buffer filled with one value repeats one page, which need be scanned only once.
    if (const Blob::Page* page = buffer.contents.find_page(index);
        page != nullptr && std::exchange(last, page->id) != page->id) {
      add_targets_in(buffers, buffer.contents.read_page(index), stride, scan.targets);
    }
  }
  scan.contents = buffer.contents;
  return scan.targets;
}

void BufferReach::close(const std::vector<Buffer>& buffers, std::set<std::size_t>& places) {
  std::vector<std::size_t> waiting(places.begin(), places.end());
  while (!waiting.empty() && places.size() < buffers.size()) {
    const std::size_t place = waiting.back();
    waiting.pop_back();
    for (const std::size_t target : targets_of(buffers, place)) {
      if (places.insert(target).second) {
        waiting.push_back(target);
      }
    }
  }
}

}  // namespace ptxstep
