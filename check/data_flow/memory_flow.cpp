// The half of DataFlow that goes between registers and memory.

#include <algorithm>
#include <cmath>

#include "check/core/values.hpp"
#include "check/data_flow/data_flow.hpp"

namespace ptxstep::ptx {
namespace {

/// The place among `registers` of the one that is an op's element, if it is a register.
std::optional<std::size_t> register_for(const std::vector<ShadowedRegister>& registers,
                                        const Op& op, std::size_t element) {
  if (registers.size() == op.modes.count) {
    return element;
  }
  const auto found =
      std::ranges::find(registers, op.slots.at(element + 1), &ShadowedRegister::slot);
  return found == registers.end()
             ? std::nullopt
             : std::optional(static_cast<std::size_t>(found - registers.begin()));
}

/// Calls `visit(skip, size)` for the whole words of some bytes, and for the bytes at their ends.
template <typename Visit>
void for_each_piece(std::uint64_t offset, std::uint64_t length, const Visit& visit) {
  for (std::uint64_t skip = 0; skip < length;) {
    const std::uint32_t size = (offset + skip) % 4 == 0 && length - skip >= 4 ? 4 : 1;
    visit(skip, size);
    skip += size;
  }
}

}  // namespace

void DataFlow::access(const Execution& execution, const Accesses& accesses, ShadowMemory* memory) {
  const TagView tags(accesses, memory);
  if (execution.rule->kind == Rule::Kind::Load) {
    const Modes& modes = accesses.op.modes;
    const bool may_be_pointer = accesses.length == 8ULL * modes.count && !is_float(modes.type);
    if (may_be_pointer || tags.may_have_tags(accesses.range)) {
      load(execution, accesses, tags, may_be_pointer);
    }
  } else if (execution.rule->kind == Rule::Kind::Store) {
    store(execution, accesses, tags);
  } else {
    note_reaches(execution, accesses, tags);
  }
}

Tag DataFlow::loaded_tag(const Accesses& accesses, const TagView& tags, unsigned lane,
                         std::uint64_t skip, std::uint32_t size) {
  const Tag tag = tags.read(lane, accesses.offset(lane) + skip, size);
  if (tag.unwritten_bytes() != 0 && tag.unwritten_origin() == 0) {
    return unwritten_.read_memory(accesses, lane, address_of(accesses, lane) + skip, size,
                                  tag.unwritten_bytes());
  }
  const bool is_part_of_pointer =
      tag.kind() == Tag::Kind::Pointer && size < (bounds_.is_global(tag) ? 8U : 4U);
  return is_part_of_pointer ? Tag() : tag;
}

void DataFlow::load(const Execution& execution, const Accesses& accesses, const TagView& tags,
                    bool may_be_pointer) {
  const auto size = static_cast<std::uint32_t>(accesses.length / accesses.op.modes.count);
  const GlobalMemory& memory = *accesses.warp.block->launch->memory;
  for (std::size_t element = 0; element < accesses.op.modes.count; ++element) {
    const auto result = register_for(execution.rule->results, accesses.op, element);
    std::uint64_t last_value = 0;
    Tag last_pointer;
    // All lanes read a parameter alike.
    if (result && accesses.access.space == Space::Parameter &&
        accesses.range.size() == accesses.length) {
      const auto value =
          read_unaligned<std::uint64_t>(accesses.host + accesses.first_offset + element * size);
      stage(*result, accesses.lanes, bounds_.tag_for_value(value, memory, true));
      continue;
    }
    for (const unsigned lane : Lanes(result ? accesses.lanes : 0)) {
      const std::uint64_t skip = element * size;
      if (tags.read(lane, accesses.offset(lane) + skip, size)) {
        const Tag tag = loaded_tag(accesses, tags, lane, skip, size);
        if ((execution.rule->piece.members >> element & 1U) != 0 &&
            (tag.unwritten_bytes() & 1U) != 0) {
          unwritten_.note_member(tag);
        }
        stage(*result, 1U << lane, tag);
      } else if (may_be_pointer) {
        const auto value =
            read_unaligned<std::uint64_t>(accesses.host + accesses.offset(lane) + skip);
        if (std::exchange(last_value, value) != value) {
          last_pointer =
              bounds_.tag_for_value(value, memory, accesses.access.space == Space::Parameter);
        }
        stage(*result, 1U << lane, last_pointer);
      }
    }
  }
}

/// A struct's padding is copied along with its members: in one store, or in several in a row.
bool DataFlow::is_padding(const Execution& execution, const Accesses& accesses,
                          std::span<const Tag> values, std::size_t element) const {
  if (accesses.region == nullptr || !unwritten_.was_only_moved(values[element])) {
    return false;
  }
  const auto size = static_cast<std::uint32_t>(accesses.length / values.size());
  const bool is_partly_written = std::ranges::any_of(values, [&](Tag value) {
    return (value.unwritten_bytes() & low_bits(size)) != low_bits(size);
  });
  const bool follows_member =
      (values.front().unwritten_bytes() & 1U) == 0 && execution.rule->piece.is_copied_piece;
  return execution.rule->piece.may_store_padding || follows_member ||
         (is_partly_written && (values.size() > 1 || size == 8));
}

void DataFlow::store(const Execution& execution, const Accesses& accesses, const TagView& tags) {
  if (tagged_lanes_ == 0 && !tags.may_have_tags(accesses.range)) {
    return;
  }
  if (tagged_lanes_ == 0 && accesses.is_consecutive && accesses.length >= 4 && !tags.is_local()) {
    tags.clear_words(accesses.range);
    return;
  }
  const std::size_t count = accesses.op.modes.count;
  const auto size = static_cast<std::uint32_t>(accesses.length / count);
  for (const unsigned lane : Lanes(accesses.lanes)) {
    std::array<Tag, 8> values{};
    for (std::size_t i = 0; i < count && (tagged_lanes_ >> lane & 1U) != 0; ++i) {
      if (const auto source = register_for(execution.rule->sources, accesses.op, i)) {
        const Tag unwritten = unwritten_source(execution, *source, lane);
        values.at(i) = unwritten ? unwritten : execution.source_tag(*source, lane);
      }
    }
    for (std::size_t i = 0; i < count; ++i) {
      const bool is_left_out = values.at(i).unwritten_bytes() != 0 &&
                               is_padding(execution, accesses, std::span(values).first(count), i);
      tags.write(lane, accesses.offset(lane) + i * size, size, is_left_out ? Tag() : values.at(i));
    }
  }
}

void DataFlow::note_reaches(const Execution& execution, const Accesses& accesses,
                            const TagView& tags) {
  const Rule::Kind kind = execution.rule->kind;
  const bool writes = accesses.access.kind != AccessKind::Load;
  for (const unsigned lane : Lanes(accesses.lanes)) {
    const MutableByteSpan bytes(accesses.host + accesses.offset(lane), accesses.length);
    Reach& reach = reaches_.emplace_back(Reach{tags, lane, accesses.offset(lane), bytes, writes});
    if (kind == Rule::Kind::Matrix && writes) {
      probe_.add_stored(bytes);
    }
    if (kind == Rule::Kind::Atomic) {
      std::memcpy(&reach.before, bytes.data(), std::min(bytes.size(), sizeof reach.before));
    } else if (kind != Rule::Kind::Matrix || writes) {
      continue;
    }
    for_each_piece(reach.offset, tags.may_have_tags() ? bytes.size() : 0,
                   [&](std::uint64_t skip, std::uint32_t size) {
                     const Tag tag = loaded_tag(accesses, tags, lane, skip, size);
                     if (kind == Rule::Kind::Atomic && tag.unwritten_bytes() != 0) {
                       tags.write(lane, reach.offset + skip, size, tag);
                     }
                     for (const unsigned byte :
                          Lanes(kind == Rule::Kind::Matrix ? tag.unwritten_bytes() : 0)) {
                       probe_.add_unwritten(&bytes[skip + byte]);
                     }
                     loaded_unwritten_ =
                         loaded_unwritten_ || tag.unwritten_bytes() == 0 ? loaded_unwritten_ : tag;
                     loaded_non_finite_ =
                         tag.kind() == Tag::Kind::NonFinite ? tag : loaded_non_finite_;
                   });
  }
}

/// What a lane's atomic sum found in memory, after the lower lanes' sums to the same place.
std::uint64_t DataFlow::sum_before(const Execution& execution, const Reach& reach,
                                   std::uint64_t after) const {
  const Rule& rule = *execution.rule;
  const auto width = static_cast<std::uint32_t>(reach.bytes.size());
  std::uint64_t sum = reach.before;
  if (rule.sources.empty() || std::isfinite(register_value(after, width, *rule.arithmetic))) {
    return sum;
  }
  for (const Reach& earlier : std::span(reaches_.data(), &reach)) {
    if (earlier.bytes.data() == reach.bytes.data()) {
      sum = add_bits(sum, execution.source(0, earlier.lane), width, *rule.arithmetic);
    }
  }
  return sum;
}

void DataFlow::after_atomic(const Execution& execution) {
  const Rule& rule = *execution.rule;
  if (tagged_lanes_ == 0 && !loaded_unwritten_ && !rule.arithmetic) {
    return;
  }
  for (const Reach& reach : reaches_) {
    const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(reach.bytes.size(), 8));
    const Tag stored = reach.tags.read(reach.lane, reach.offset, size);
    if (!rule.results.empty()) {
      stage(0, 1U << reach.lane, stored);
    }
    Tag tag = stored.unwritten_bytes() != 0 && !rule.has(Modifier::Exch)
                  ? stored
                  : first_unwritten_source(execution, reach.lane);
    if (!tag && rule.arithmetic && size == width_of(execution.ops.back().modes.type)) {
      std::uint64_t after = 0;
      std::memcpy(&after, reach.bytes.data(), size);
      tag = non_finite_.tag_for_atomic(execution, reach.lane, sum_before(execution, reach, after),
                                       after, stored);
    }
    reach.tags.write(reach.lane, reach.offset, size, tag);
  }
}

void DataFlow::copy(const std::byte* to, const std::byte* from, std::size_t size) {
  copies_.push_back({to, from, size});
}

void DataFlow::copy_tags(const Copy& copy) {
  // A copy follows the accesses that it is of, so the search starts where the last one ended.
  const auto holding = [&](const std::byte* byte) -> const Reach* {
    for (std::size_t tried = 0; tried < reaches_.size(); ++tried) {
      const std::size_t place = (last_reach_ + tried) % reaches_.size();
      const MutableByteSpan bytes = reaches_[place].bytes;
      if (reinterpret_cast<std::uintptr_t>(byte) - reinterpret_cast<std::uintptr_t>(bytes.data()) <
          bytes.size()) {
        last_reach_ = place > 2 ? place - 2 : 0;
        return &reaches_[place];
      }
    }
    return nullptr;
  };
  const Reach* from = holding(copy.from);
  const Reach* to = from != nullptr && from->tags.may_have_tags() ? holding(copy.to) : nullptr;
  if (to == nullptr) {
    return;
  }
  const std::uint64_t source =
      from->offset + static_cast<std::uint64_t>(copy.from - from->bytes.data());
  const std::uint64_t target = to->offset + static_cast<std::uint64_t>(copy.to - to->bytes.data());
  for_each_piece(target, (source - target) % 4 == 0 ? copy.size : 0,
                 [&](std::uint64_t skip, std::uint32_t size) {
                   to->tags.write(to->lane, target + skip, size,
                                  from->tags.read(from->lane, source + skip, size));
                 });
}

void DataFlow::after_stores(const Execution& execution, Tag moved) {
  for (const Reach& reach : reaches_) {
    for_each_piece(reach.offset,
                   reach.writes && (moved || reach.tags.may_have_tags()) ? reach.bytes.size() : 0,
                   [&](std::uint64_t skip, std::uint32_t size) {
                     reach.tags.write(reach.lane, reach.offset + skip, size, moved);
                   });
  }
  for (const Copy& each : copies_) {
    copy_tags(each);
  }
  // A built-in function leaves its result in the caller's frame.
  if (execution.rule->is_call && execution.ops.back().flow == Flow::Next) {
    Warp& warp = *execution.warp;
    const CallSite& call = warp.block->launch->kernel->call_sites.at(execution.ops.back().target);
    for (const FrameRange& range : call.results) {
      for (const unsigned lane : Lanes(execution.lanes)) {
        const std::uint64_t offset = warp.get<std::uint64_t>(call.frame, lane) + range.offset;
        std::fill_n(shadow_of(warp).stack_tags(lane, offset, range.size), range.size / 4, Tag());
      }
    }
  }
}

}  // namespace ptxstep::ptx
