#include "replay/diff/buffer_matching.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/variable_name.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t pointer_size = sizeof(DeviceAddress);

/// Calls `visit(offset)` for each word that both sides have, if a's is in [lowest, lowest + span].
template <typename Visit>
void for_each_word_in_range(ByteSpan of_a, ByteSpan of_b, std::uint64_t lowest, std::uint64_t span,
                            const Visit& visit) {
  const std::size_t end = align_down(std::min(of_a.size(), of_b.size()), pointer_size);
// Clang warns that it cannot unroll this loop.
#ifndef __clang__
#pragma GCC unroll 4
#endif
  for (std::size_t at = 0; at < end; at += pointer_size) {
    std::uint64_t word = 0;
    std::memcpy(&word, &of_a[at], pointer_size);
    if (word - lowest <= span) [[unlikely]] {
      visit(at);
    }
  }
}

std::size_t count_without_margins(const Launch& launch) {
  return static_cast<std::size_t>(std::ranges::count(launch.buffers, false, is_margin));
}

struct PointerTranslation {
  AddressMap a;
  AddressMap b;
  std::uint64_t lowest_in_a = 0;
  std::uint64_t span_of_a = 0;
  NewAddresses b_in_a{};

  void apply(ByteSpan of_a, MutableByteSpan of_b) const {
    for_each_word_in_range(of_a, of_b, lowest_in_a, span_of_a, [&](std::size_t at) {
      const DeviceAddress word_a{load<std::uint64_t>(of_a, at)};
      const DeviceAddress word_b{load<std::uint64_t>(of_b, at)};
      const auto target = word_a != word_b && a.resolve(word_a) ? b.resolve(word_b) : std::nullopt;
      if (target && b_in_a[target->buffer]) {
        store(of_b, at, (*b_in_a[target->buffer] + target->offset).value);
      }
    });
  }
};

}  // namespace

BufferMatching::BufferMatching(const Launch& a, const Launch& b)
    : a_(a),
      b_(b),
      addresses_a_(a.buffers),
      addresses_b_(b.buffers),
      a_to_b_(a.buffers.size()),
      b_to_a_(b.buffers.size()),
      max_pairs_(std::min(count_without_margins(a), count_without_margins(b))) {
  for (const Buffer& buffer : a.buffers) {
    lowest_in_a_ = std::min(lowest_in_a_, buffer.address.value);
  }
  for (const Buffer& buffer : a.buffers) {
    span_of_a_ = std::max(span_of_a_, buffer.address.value - lowest_in_a_ + buffer.size());
  }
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
  pair_variables_by_source_name();
  pair_by_tensors();
  pair_targets(a.parameter_bytes, b.parameter_bytes);
  pair_namesakes([](const Buffer& x, const Buffer& y) {
    return x.address == y.address && x.size() == y.size();
  });
  pair_by_stored_pointers();
  translator_ = make_translator();
}

void BufferMatching::pair(std::size_t of_a, std::size_t of_b) {
  const bool has_margin = is_margin(a_.buffers[of_a]) || is_margin(b_.buffers[of_b]);
  if (!has_margin && !a_to_b_[of_a] && !b_to_a_[of_b]) {
    a_to_b_[of_a] = of_b;
    b_to_a_[of_b] = of_a;
    paired_.push_back(of_a);
    any_moved_ = any_moved_ || a_.buffers[of_a].address != b_.buffers[of_b].address;
  }
}

void BufferMatching::pair_variables_by_source_name() {
  std::map<std::string, std::size_t> unpaired_in_b;
  for (std::size_t j = 0; j < b_.buffers.size(); ++j) {
    if (!b_to_a_[j] && b_.buffers[j].is_variable()) {
      unpaired_in_b.emplace(name_in_source(b_.buffers[j].symbol), j);
    }
  }
  for (std::size_t i = 0; i < a_.buffers.size() && !unpaired_in_b.empty(); ++i) {
    if (!a_to_b_[i] && a_.buffers[i].is_variable()) {
      if (const auto namesake = unpaired_in_b.extract(name_in_source(a_.buffers[i].symbol))) {
        pair(i, namesake.mapped());
      }
    }
  }
}

void BufferMatching::pair_by_tensors() {
  if (!a_.op || !b_.op || a_.op->site.name != b_.op->site.name) {
    return;
  }
  for (const Tensor& tensor : a_.op->tensors) {
    const auto of_a = buffer_holding(a_, tensor);
    const auto other = std::ranges::find(b_.op->tensors, tensor.argument, &Tensor::argument);
    if (const auto of_b =
            of_a && other != b_.op->tensors.end() ? buffer_holding(b_, *other) : std::nullopt) {
      pair(*of_a, *of_b);
    }
  }
}

void BufferMatching::pair_targets(ByteSpan of_a, ByteSpan of_b) {
  for_each_word_in_range(of_a, of_b, lowest_in_a_, span_of_a_, [&](std::size_t at) {
    const auto target_a = addresses_a_.resolve({load<std::uint64_t>(of_a, at)});
    const auto target_b =
        target_a ? addresses_b_.resolve({load<std::uint64_t>(of_b, at)}) : std::nullopt;
    if (target_b) {
      pair(target_a->buffer, target_b->buffer);
    }
  });
}

bool BufferMatching::is_complete() const { return paired_.size() == max_pairs_; }

bool BufferMatching::unpaired_buffers_overlap() const {
  for (std::size_t i = 0; i < a_.buffers.size(); ++i) {
    const Buffer& x = a_.buffers[i];
    for (std::size_t j = 0; !a_to_b_[i] && j < b_.buffers.size(); ++j) {
      const Buffer& y = b_.buffers[j];
      if (!b_to_a_[j] && !is_margin(x) && !is_margin(y) && x.address <= y.address + y.size() &&
          y.address <= x.address + x.size()) {
        return true;
      }
    }
  }
  return false;
}

/// Returns whether it read every page that could have paired something.
bool BufferMatching::pair_targets_in(const Blob& of_a, const Blob& of_b) {
  // A pointer in a page that both sides share can only pair buffers that have an address in common.
  std::optional<bool> shared_pages_matter;
  const bool is_small = of_a.pages().size() * page_size <= max_shared_bytes_read;
  bool read_all = true;
  for (const Blob::Page& page : of_a.pages()) {
    const Blob::Page* other = of_b.find_page(page.index);
    if (other == nullptr || is_complete()) {
      continue;
    }
    if (other->id != page.id) {
      pair_targets(of_a.read_page(page.index), of_b.read_page(page.index));
      continue;
    }
    if (!shared_pages_matter) {
      shared_pages_matter = unpaired_buffers_overlap();
    }
    if (*shared_pages_matter && is_small) {
      const Bytes bytes = of_a.read_page(page.index);
      pair_targets(bytes, bytes);
    } else if (*shared_pages_matter) {
      read_all = false;
    }
  }
  return read_all;
}

/// Pairs captured buffers that start at the same address. A capture holds only the buffers that its
/// launch can reach, so some pointer must lead to each.
void BufferMatching::pair_captured_at_one_address() {
  for (std::size_t i = 0; i < a_.buffers.size(); ++i) {
    const Buffer& x = a_.buffers[i];
    const auto target = addresses_b_.resolve(x.address);
    if (target && target->offset == 0 && !x.type && !b_.buffers[target->buffer].type) {
      pair(i, target->buffer);
    }
  }
}

void BufferMatching::pair_by_stored_pointers() {
  // Small buffers are read first: pointer tables are small, so the search usually ends before it
  // reads the large arrays.
  std::set<std::pair<std::uint64_t, std::size_t>> waiting;
  bool left_pages_unread = false;
  for (std::size_t queued = 0; !is_complete();) {
    if (waiting.empty() && queued == paired_.size() && left_pages_unread) {
      pair_captured_at_one_address();
    }
    for (; queued < paired_.size(); ++queued) {
      waiting.emplace(a_.buffers[paired_[queued]].size(), queued);
    }
    if (waiting.empty()) {
      return;
    }
    const std::size_t i = paired_[waiting.extract(waiting.begin()).value().second];
    if (!pair_targets_in(a_.buffers[i].contents, b_.buffers[*a_to_b_[i]].contents)) {
      left_pages_unread = true;
    }
  }
}

PageRewriter BufferMatching::make_translator() const {
  const auto translation = std::make_shared<PointerTranslation>(
      PointerTranslation{addresses_a_, addresses_b_, lowest_in_a_, span_of_a_});
  for (const std::optional<std::size_t>& in_a : b_to_a_) {
    translation->b_in_a.push_back(in_a ? std::optional(a_.buffers[*in_a].address) : std::nullopt);
  }
  return [translation](ByteSpan of_a, MutableByteSpan of_b) { translation->apply(of_a, of_b); };
}

Digest BufferMatching::translation_digest() const {
  std::vector<std::uint64_t> words{a_.buffers.size()};
  for (const Buffer& buffer : a_.buffers) {
    words.insert(words.end(), {buffer.address.value, buffer.size()});
  }
  for (std::size_t j = 0; j < b_.buffers.size(); ++j) {
    const Buffer& buffer = b_.buffers[j];
    words.insert(words.end(), {buffer.address.value, buffer.size(), b_to_a_[j].value_or(SIZE_MAX)});
  }
  return digest_of(std::as_bytes(std::span(words)));
}

}  // namespace ptxstep
