#include "replay/diff/buffer_matching.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

constexpr std::size_t pointer_size = sizeof(DeviceAddress);

/// The pages that two blobs both have and that differ.
std::vector<std::uint64_t> shared_differing_pages(const Blob& a, const Blob& b) {
  std::vector<std::uint64_t> pages = differing_pages(a, b);
  std::erase_if(pages,
                [&](std::uint64_t index) { return !a.find_page(index) || !b.find_page(index); });
  return pages;
}

}  // namespace

BufferMatching::BufferMatching(const Launch& a, const Launch& b)
    : a_(a),
      b_(b),
      addresses_a_(a.buffers),
      addresses_b_(b.buffers),
      a_to_b_(a.buffers.size()),
      b_to_a_(b.buffers.size()) {
  std::map<std::string_view, std::size_t> named_in_b;
  for (std::size_t j = 0; j < b.buffers.size(); ++j) {
    named_in_b[b.buffers[j].name] = j;
  }
  const auto pair_namesakes = [&](const auto& are_alike) {
    for (std::size_t i = 0; i < a.buffers.size(); ++i) {
      const auto namesake = named_in_b.find(a.buffers[i].name);
      if (namesake != named_in_b.end() && are_alike(a.buffers[i], b.buffers[namesake->second])) {
        pair(i, namesake->second);
      }
    }
  };
  pair_namesakes([](const Buffer& x, const Buffer& y) {
    return (x.type && y.type) || (x.is_variable() && y.is_variable());
  });
  pair_targets(a.parameter_bytes, b.parameter_bytes);
  pair_namesakes([](const Buffer& x, const Buffer& y) {
    return x.address == y.address && x.size() == y.size();
  });
  pair_by_stored_pointers();
}

void BufferMatching::pair(std::size_t of_a, std::size_t of_b) {
  if (!a_to_b_[of_a] && !b_to_a_[of_b]) {
    a_to_b_[of_a] = of_b;
    b_to_a_[of_b] = of_a;
    paired_.push_back(of_a);
    any_moved_ = any_moved_ || a_.buffers[of_a].address != b_.buffers[of_b].address;
  }
}

void BufferMatching::pair_targets(ByteSpan of_a, ByteSpan of_b) {
  for (std::size_t at = 0; at + pointer_size <= std::min(of_a.size(), of_b.size());
       at += pointer_size) {
    const auto target_a = addresses_a_.resolve({load<std::uint64_t>(of_a, at)});
    const auto target_b =
        target_a ? addresses_b_.resolve({load<std::uint64_t>(of_b, at)}) : std::nullopt;
    if (target_b) {
      pair(target_a->buffer, target_b->buffer);
    }
  }
}

void BufferMatching::pair_by_stored_pointers() {
  const std::size_t most = std::min(a_.buffers.size(), b_.buffers.size());
  for (std::size_t next = 0; next < paired_.size() && paired_.size() < most; ++next) {
    const Blob& of_a = a_.buffers[paired_[next]].contents;
    const Blob& of_b = b_.buffers[*a_to_b_[paired_[next]]].contents;
    for (const Blob::Page& page : of_a.pages()) {
      if (paired_.size() < most && of_b.find_page(page.index)) {
        pair_targets(of_a.read_page(page.index), of_b.read_page(page.index));
      }
    }
  }
}

void BufferMatching::translate(ByteSpan of_a, MutableByteSpan of_b) const {
  for (std::size_t at = 0; at + pointer_size <= std::min(of_a.size(), of_b.size());
       at += pointer_size) {
    const DeviceAddress word_a{load<std::uint64_t>(of_a, at)};
    const DeviceAddress word_b{load<std::uint64_t>(of_b, at)};
    const auto target = word_a != word_b && addresses_a_.resolve(word_a)
                            ? addresses_b_.resolve(word_b)
                            : std::nullopt;
    if (target && b_to_a_[target->buffer]) {
      store(of_b, at, (a_.buffers[*b_to_a_[target->buffer]].address + target->offset).value);
    }
  }
}

Blob BufferMatching::translated(const Blob& of_a, const Blob& of_b) const {
  if (!any_moved_) {
    return of_b;
  }
  std::vector<Blob::Page> changes;
  for (const std::uint64_t index : shared_differing_pages(of_a, of_b)) {
    const Bytes original = of_b.read_page(index);
    Bytes page = original;
    translate(of_a.read_page(index), page);
    if (page != original) {
      changes.push_back(make_page(index, page));
    }
  }
  return of_b.with_pages(changes);
}

}  // namespace ptxstep
