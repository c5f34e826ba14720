#include "investigate/export/memory_file.hpp"

#include <algorithm>

namespace ptxstep {

std::uint64_t MemoryFile::append(ByteSpan bytes) {
  file_.write(bytes);
  return std::exchange(end_, end_ + bytes.size());
}

std::uint64_t MemoryFile::add(const Blob& contents) {
  struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint64_t position = 0;
  };
  std::vector<Extent> extents;
  for (const Blob::Page& page : contents.pages()) {
    if (!positions_.contains(page.id)) {
      positions_[page.id] = append(contents.read_page(page.index));
    }
    const Extent next{page.index * page_size, contents.page_length(page.index),
                      positions_[page.id]};
    if (!extents.empty() && extents.back().offset + extents.back().size == next.offset &&
        extents.back().position + extents.back().size == next.position) {
      extents.back().size += next.size;
    } else {
      extents.push_back(next);
    }
  }

  Bytes list(sizeof(std::uint64_t));
  store(MutableByteSpan(list), 0, std::uint64_t{extents.size()});
  std::ranges::copy(std::as_bytes(std::span(extents)), std::back_inserter(list));
  const auto [entry, is_new] = positions_.try_emplace(digest_of(list));
  if (is_new) {
    entry->second = append(list);
  }
  return entry->second;
}

}  // namespace ptxstep
