// The part of DataFlowChecker that propagates tags between registers and memory.

#include <algorithm>
#include <cmath>

#include "check/data_flow/data_flow_checker.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep::ptx {
namespace {

/// The index in `registers` of an op's vector element, or nullopt if that is not a register.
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

/// Calls `visit(skip, size)` for each whole word of a range, and for each odd byte at its ends.
template <typename Visit>
void for_each_piece(std::uint64_t offset, std::uint64_t length, const Visit& visit) {
  for (std::uint64_t skip = 0; skip < length;) {
    const std::uint32_t size = (offset + skip) % 4 == 0 && length - skip >= 4 ? 4 : 1;
    visit(skip, size);
    skip += size;
  }
}

}  // namespace

[[gnu::always_inline]] inline TagMemory* DataFlowChecker::tags_of(const MemoryAccess& event) {
  if (!event.is_global()) {
    return event.is_shared() ? &blocks_[event.owner].shared : nullptr;
  }
  return &buffers_.at(event.buffer, event.step.pc, [&](TagMemory& tags) {
    if (const auto buffer = context_.launch.memory.find(event.buffer);
        buffer && buffer->is_from_heap) {
      tags.reset({{0, buffer->size}});
    }
  });
}

void DataFlowChecker::on(const MemoryAccess& event) {
  if (rules_ == nullptr) {
    return;
  }
  context_.blamed_lanes = bounds_.check(execution_, event);
  // Most accesses load words from memory that has no tags.
  if (execution_.rule->kind == Rule::Kind::Load && event.length == 4) {
    TagMemory* const tags = tags_of(event);
    if (tags != nullptr && !tags->may_have_tags(event.range)) {
      return;
    }
  }
  if (context_.blamed_lanes == 0 || event.writes()) {
    follow(event);
  } else {
    follow_unblamed_lanes(event);
  }
}

/// What the out-of-bounds lanes load must cause no second finding.
[[gnu::noinline]] void DataFlowChecker::follow_unblamed_lanes(const MemoryAccess& event) {
  MemoryAccess proper = event;
  proper.step.lanes &= ~context_.blamed_lanes;
  follow(proper);
}

void DataFlowChecker::on(const FaultyAccess& event) {
  if (rules_ == nullptr) {
    return;
  }
  const bool is_unwritten = std::ranges::any_of(execution_.rule->addresses, [&](const auto& used) {
    return (execution_.shadows->unwritten(used.index) & event.step.lanes) != 0;
  });
  if (is_unwritten ||
      (event.fault.kind != FindingKind::Misaligned && bounds_.report_fault(execution_, event))) {
    context_.blamed_lanes = event.step.lanes;
  }
}

[[gnu::noinline]] void DataFlowChecker::follow(const MemoryAccess& event) {
  const Execution& execution = execution_;
  const TagView tags(event, *execution.warp, tags_of(event));
  if (execution.rule->kind == Rule::Kind::Load) {
    const bool may_be_pointer = event.length == 8ULL * event.elements &&
                                !is_float(rules_->kernel().ops[event.step.pc].modes.type);
    if (may_be_pointer || tags.may_have_tags(event.range)) {
      load(execution, event, tags, may_be_pointer);
    }
  } else if (execution.rule->kind == Rule::Kind::Store) {
    store(execution, event, tags);
  } else if (!event.writes() && execution.rule->uses->is(Category::Texture)) {
    load_texels(execution, event, tags);
  } else {
    note_lane_accesses(execution, event, tags);
  }
}

Tag DataFlowChecker::loaded_tag(const MemoryAccess& event, const TagView& tags, unsigned lane,
                                std::uint64_t skip, std::uint32_t size) {
  const Tag tag = tags.read(lane, event.offset(lane) + skip, size);
  if (tag.unwritten_bytes() != 0 && tag.unwritten_origin() == 0) {
    return unwritten_.read_memory(event, lane, event.address(lane) + skip, size,
                                  tag.unwritten_bytes());
  }
  const bool is_part_of_pointer =
      tag.kind() == Tag::Kind::Pointer && size < (bounds_.is_global(tag) ? 8U : 4U);
  return is_part_of_pointer ? Tag() : tag;
}

[[gnu::noinline]] void DataFlowChecker::load(const Execution& execution, const MemoryAccess& event,
                                             const TagView& tags, bool may_be_pointer) {
  const auto size = static_cast<std::uint32_t>(event.length / event.elements);
  for (std::size_t element = 0; element < event.elements; ++element) {
    const auto result =
        register_for(execution.rule->results, rules_->kernel().ops[event.step.pc], element);
    std::uint64_t last_value = 0;
    Tag last_pointer;
    // All lanes read the same value of a parameter.
    if (result && event.access.space == Space::Parameter && event.range.size() == event.length) {
      const auto value =
          read_unaligned<std::uint64_t>(event.contents + event.first_offset + element * size);
      stage(*result, event.step.lanes, bounds_.tag_for_value(value, true));
      continue;
    }
    for (const unsigned lane : Lanes(result ? event.step.lanes : 0)) {
      const std::uint64_t skip = element * size;
      if (tags.read(lane, event.offset(lane) + skip, size)) {
        const Tag tag = loaded_tag(event, tags, lane, skip, size);
        if ((execution.rule->piece.members >> element & 1U) != 0 &&
            (tag.unwritten_bytes() & 1U) != 0) {
          unwritten_.note_member(tag);
        }
        stage(*result, 1U << lane, tag);
      } else if (may_be_pointer) {
        const auto value =
            read_unaligned<std::uint64_t>(event.contents + event.offset(lane) + skip);
        if (std::exchange(last_value, value) != value) {
          last_pointer = bounds_.tag_for_value(value, event.access.space == Space::Parameter);
        }
        stage(*result, 1U << lane, last_pointer);
      }
    }
  }
}

/// Narrow channels do not line up with the results, so only the first of them is followed.
void DataFlowChecker::load_texels(const Execution& execution, const MemoryAccess& event,
                                  const TagView& tags) {
  const std::size_t words = std::min(execution.rule->results.size(), divide_up(event.length, 4));
  for (const unsigned lane : Lanes(tags.may_have_tags() ? event.step.lanes : 0)) {
    for (std::size_t i = 0; i < words; ++i) {
      const Tag tag = loaded_tag(event, tags, lane, 4 * i, event.length >= 4 ? 4 : 1);
      stage(i, 1U << lane, tag.unwritten_bytes() != 0 ? tag : Tag());
    }
  }
}

/// A struct's padding is copied along with its members: in one store, or in several in a row.
bool DataFlowChecker::is_padding(const Execution& execution, const MemoryAccess& event,
                                 std::span<const Tag> values, std::size_t element) const {
  if (!event.is_global() || !unwritten_.was_only_moved(values[element])) {
    return false;
  }
  const auto size = static_cast<std::uint32_t>(event.length / values.size());
  const bool is_partly_written = std::ranges::any_of(values, [&](Tag value) {
    return (value.unwritten_bytes() & low_bits(size)) != low_bits(size);
  });
  const bool follows_member =
      (values.front().unwritten_bytes() & 1U) == 0 && execution.rule->piece.is_copied_piece;
  return execution.rule->piece.may_store_padding || follows_member ||
         (is_partly_written && (values.size() > 1 || size == 8));
}

[[gnu::noinline]] void DataFlowChecker::store(const Execution& execution, const MemoryAccess& event,
                                              const TagView& tags) {
  if (tagged_lanes_ == 0 && !tags.may_have_tags(event.range)) {
    return;
  }
  if (tagged_lanes_ == 0 && event.is_consecutive && event.length >= 4 && !tags.is_local()) {
    tags.clear_words(event.range);
    return;
  }
  const std::size_t count = event.elements;
  const auto size = static_cast<std::uint32_t>(event.length / count);
  for (const unsigned lane : Lanes(event.step.lanes)) {
    std::array<Tag, 8> values{};
    for (std::size_t i = 0; i < count && (tagged_lanes_ >> lane & 1U) != 0; ++i) {
      if (const auto source =
              register_for(execution.rule->sources, rules_->kernel().ops[event.step.pc], i)) {
        const Tag unwritten = unwritten_source(execution, *source, lane);
        values.at(i) = unwritten ? unwritten : execution.source_tag(*source, lane);
      }
    }
    for (std::size_t i = 0; i < count; ++i) {
      const bool is_left_out = values.at(i).unwritten_bytes() != 0 &&
                               is_padding(execution, event, std::span(values).first(count), i);
      tags.write(lane, event.offset(lane) + i * size, size, is_left_out ? Tag() : values.at(i));
    }
  }
}

[[gnu::noinline]] void DataFlowChecker::note_lane_accesses(const Execution& execution,
                                                           const MemoryAccess& event,
                                                           const TagView& tags) {
  const Rule::Kind kind = execution.rule->kind;
  const bool writes = event.writes();
  for (const unsigned lane : Lanes(event.step.lanes)) {
    const MutableByteSpan bytes(event.contents + event.offset(lane), event.length);
    LaneAccess& access =
        lane_accesses_.emplace_back(LaneAccess{tags, lane, event.offset(lane), bytes, writes});
    if (kind == Rule::Kind::Matrix && writes) {
      probe_.add_stored(bytes);
    }
    if (kind == Rule::Kind::Atomic) {
      std::memcpy(&access.before, bytes.data(), std::min(bytes.size(), sizeof access.before));
    } else if (kind != Rule::Kind::Matrix || writes) {
      continue;
    }
    for_each_piece(access.offset, tags.may_have_tags() ? bytes.size() : 0,
                   [&](std::uint64_t skip, std::uint32_t size) {
                     const Tag tag = loaded_tag(event, tags, lane, skip, size);
                     if (kind == Rule::Kind::Atomic && tag.unwritten_bytes() != 0) {
                       tags.write(lane, access.offset + skip, size, tag);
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

/// The value that a lane's atomic add found in memory, after lower lanes' adds to the same address.
std::uint64_t DataFlowChecker::sum_before(const Execution& execution, const LaneAccess& access,
                                          std::uint64_t after) const {
  const Rule& rule = *execution.rule;
  const auto width = static_cast<std::uint32_t>(access.bytes.size());
  std::uint64_t sum = access.before;
  if (rule.sources.empty() || std::isfinite(register_value(after, width, *rule.arithmetic))) {
    return sum;
  }
  for (const LaneAccess& earlier : std::span(lane_accesses_.data(), &access)) {
    if (earlier.bytes.data() == access.bytes.data()) {
      sum = add_bits(sum, execution.source(0, earlier.lane), width, *rule.arithmetic);
    }
  }
  return sum;
}

void DataFlowChecker::after_atomic(const Execution& execution) {
  const Rule& rule = *execution.rule;
  if (tagged_lanes_ == 0 && !loaded_unwritten_ && !rule.arithmetic) {
    return;
  }
  for (const LaneAccess& access : lane_accesses_) {
    const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(access.bytes.size(), 8));
    const Tag stored = access.tags.read(access.lane, access.offset, size);
    if (!rule.results.empty()) {
      stage(0, 1U << access.lane, stored);
    }
    Tag tag = stored.unwritten_bytes() != 0 && !rule.has(Modifier::Exch)
                  ? stored
                  : first_unwritten_source(execution, access.lane);
    if (!tag && rule.arithmetic && size == width_of(execution.op().modes.type)) {
      std::uint64_t after = 0;
      std::memcpy(&after, access.bytes.data(), size);
      tag = non_finite_.tag_for_atomic(execution, access.lane, sum_before(execution, access, after),
                                       after, stored);
    }
    access.tags.write(access.lane, access.offset, size, tag);
  }
}

void DataFlowChecker::copy_tags(const ByteCopy& copy) {
  // Copies come in the order of their accesses, so the search starts near where the last one ended.
  const auto holding = [&](const std::byte* byte) -> const LaneAccess* {
    for (std::size_t tried = 0; tried < lane_accesses_.size(); ++tried) {
      const std::size_t place = (last_access_ + tried) % lane_accesses_.size();
      const MutableByteSpan bytes = lane_accesses_[place].bytes;
      if (reinterpret_cast<std::uintptr_t>(byte) - reinterpret_cast<std::uintptr_t>(bytes.data()) <
          bytes.size()) {
        last_access_ = place > 2 ? place - 2 : 0;
        return &lane_accesses_[place];
      }
    }
    return nullptr;
  };
  const LaneAccess* from = holding(copy.from);
  const LaneAccess* to = from != nullptr && from->tags.may_have_tags() ? holding(copy.to) : nullptr;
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

void DataFlowChecker::after_stores(const Execution& execution, Tag moved) {
  for (const LaneAccess& access : lane_accesses_) {
    for_each_piece(
        access.offset,
        access.writes && (moved || access.tags.may_have_tags()) ? access.bytes.size() : 0,
        [&](std::uint64_t skip, std::uint32_t size) {
          access.tags.write(access.lane, access.offset + skip, size, moved);
        });
  }
  for (const ByteCopy& each : copies_) {
    copy_tags(each);
  }
  // A built-in function leaves its result in the caller's frame.
  if (execution.rule->is_call && execution.op().flow == Flow::Next) {
    const CallSite& call = rules_->kernel().call_sites.at(execution.op().target);
    for (const FrameRange& range : call.results) {
      for (const unsigned lane : Lanes(execution.lanes)) {
        const std::uint64_t offset =
            execution.registers.get<std::uint64_t>(call.frame, lane) + range.offset;
        std::fill_n(execution.warp->stack_tags(lane, offset, range.size), range.size / 4, Tag());
      }
    }
  }
}

void DataFlowChecker::on(const StackTruncation& truncation) {
  for (const unsigned lane : Lanes(truncation.step.lanes)) {
    std::vector<Tag>& stack = shadow_of(truncation.step).stacks[lane];
    stack.resize(std::min<std::size_t>(stack.size(), divide_up(truncation.size, 4)));
  }
}

void DataFlowChecker::on(const StackCopy& copy) {
  WarpShadow& shadow = shadow_of(copy.step);
  const unsigned lane = first_lane(copy.step.lanes);
  const std::uint32_t unit = (copy.from | copy.to | copy.size) % 4 == 0 ? 4 : 1;
  for (std::uint32_t at = 0; at < copy.size; at += unit) {
    const Tag tag =
        read_tag(shadow.stack_tags(lane, copy.from + at, unit), (copy.from + at) % 4, unit);
    write_tag(shadow.stack_tags(lane, copy.to + at, unit), (copy.to + at) % 4, unit, tag);
  }
}

void DataFlowChecker::on(const LaunchEnd& end) {
  bounds_.finish();
  for (const auto& [address, tags] : buffers_.all()) {
    const std::optional<BufferView> buffer = context_.launch.memory.find(address);
    if (!end.has_completed || !buffer || buffer->is_from_heap || !tags.has_tags()) {
      continue;
    }
    const Extent extent = context_.extents.of(*buffer);
    for (const auto& [number, page] : tags.pages()) {
      for (std::size_t word = 0; word < page.size(); ++word) {
        const Tag tag = page[word];
        const std::uint64_t offset = number * shadow_page_bytes + 4 * word;
        if (tag.kind() == Tag::Kind::NonFinite) {
          non_finite_.report_output(tag, extent, address + offset, buffer->contents + offset);
        } else if (tag.unwritten_origin() != 0) {
          unwritten_.report_output(tag, extent,
                                   address + offset + first_lane(tag.unwritten_bytes()));
        }
      }
    }
  }
}

std::vector<ByteRange> DataFlowChecker::still_unwritten_in_heap(std::uint64_t allocation) const {
  const std::optional<BufferView> buffer = context_.launch.memory.find(allocation);
  const bool is_untouched = buffer && !buffers_.all().contains(allocation);
  return is_untouched ? std::vector<ByteRange>{{0, buffer->size}} : still_unwritten(allocation);
}

std::vector<ByteRange> DataFlowChecker::still_unwritten(std::uint64_t buffer) const {
  const auto found = buffers_.all().find(buffer);
  return found == buffers_.all().end() ? std::vector<ByteRange>{} : found->second.still_unwritten();
}

}  // namespace ptxstep::ptx
