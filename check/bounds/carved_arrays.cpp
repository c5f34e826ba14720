#include "check/bounds/carved_arrays.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::ptx {

CarvedArrays::Number CarvedArrays::add(const SourceArray& pointer, const std::string& variable,
                                       std::uint64_t begin) {
  // A second start is enough to show that a pointer moves.
  if (arrays_.size() == UINT8_MAX || std::ranges::count(arrays_, &pointer, &Array::pointer) == 2) {
    return 0;
  }
  arrays_.push_back({&pointer, variable, begin});
  return static_cast<Number>(arrays_.size());
}

CarvedArrays::Number CarvedArrays::add_variable(const std::string& name, std::uint64_t begin) {
  const auto [entry, is_new] = variables_.try_emplace(name, SourceArray{name}, 0);
  auto& [array, number] = entry->second;
  if (is_new) {
    number = add(array, name, begin);
  }
  return number;
}

void CarvedArrays::note_write(Number number, std::span<Writer> bytes, const MemoryAccess& event,
                              unsigned lane) {
  const auto& [registers, slots, width] = event.stored;
  // Memory is often cleared through another name than the one that it is used by.
  const bool may_only_clear = std::ranges::all_of(
      slots, [&](Slot slot) { return registers.get_bits(slot, lane, width) == 0; });
  for (Writer& writer : bytes) {
    const bool is_current = writer.block == event.step.block;
    Number lost = is_current && writer.array == number ? writer.lost : 0;
    if (is_current && writer.array != number && !writer.was_read && !slots.empty()) {
      lost = writer.array;
    }
    writer = {event.step.block, number, may_only_clear, lost};
  }
}

void CarvedArrays::note_read(Number number, std::span<Writer> bytes, std::uint32_t block,
                             bool is_own_range) {
  for (Writer& writer : bytes) {
    writer.was_read = true;
    if (writer.block == block && writer.array != 0 && writer.array != number && is_own_range) {
      spoilt_[{number, writer.array}] |= writer.lost == number;
    }
  }
}

void CarvedArrays::add_access(Number number, const MemoryAccess& event, LaneMask lanes) {
  Array& array = arrays_[number - 1];
  std::vector<Writer>& writers = last_writers_[event.owner];
  writers.resize(std::max(writers.size(), event.range.end));
  for (const unsigned lane : Lanes(lanes)) {
    const ByteRange bytes{event.offset(lane), event.offset(lane) + event.length};
    array.used.cover(bytes.begin, bytes.end);
    const std::span touched = std::span(writers).subspan(bytes.begin, event.length);
    if (!event.writes()) {
      note_read(number, touched, event.step.block, array.written.overlaps(bytes));
      continue;
    }
    if (bytes.end > array.written.end) {
      array.last_byte_store = event.step.of_lane(lane);
      array.value_size = value_size_of(event.length, event.elements);
    }
    array.written.cover(bytes.begin, bytes.end);
    note_write(number, touched, event, lane);
  }
}

/// A pointer that moves, or that differs from thread to thread, is a cursor and starts no array.
bool CarvedArrays::is_fixed(const Array& array) const {
  return std::ranges::count(arrays_, array.pointer, &Array::pointer) == 1;
}

void CarvedArrays::finish() {
  for (const auto& [pair, has_lost_value] : spoilt_) {
    const Array* lower = &arrays_[pair.first - 1];
    const Array* upper = &arrays_[pair.second - 1];
    if (lower->variable != upper->variable && lower->begin == upper->begin && has_lost_value) {
      report_alias(*lower, *upper);
    }
    if (upper->begin < lower->begin) {
      std::swap(lower, upper);
    }
    // An array that lies wholly within another of its type is just a part of it.
    const bool is_whole_arena = lower->pointer->name == lower->variable;
    const bool is_part =
        upper->used.end <= lower->used.end &&
        (is_whole_arena || upper->pointer->element_size == lower->pointer->element_size);
    if (is_fixed(*lower) && is_fixed(*upper) && lower->begin < upper->begin &&
        lower->written.end > upper->begin && !is_part) {
      report(*lower, *upper);
    }
  }
}

void CarvedArrays::report_alias(const Array& reader, const Array& writer) {
  if (auto* entry = log_.add(FindingKind::OutOfBounds, writer.last_byte_store, "alias")) {
    entry->rests_on_debug_info = true;
    entry->finding.is_suspicion = true;
    entry->finding.message = fmt::format(
        "a suspicion: all extern __shared__ arrays start at the same address, so this store to {0} "
        "overwrites values of {1} that nothing has read yet, and {0}'s values are then read as "
        "{1}'s",
        writer.pointer->name, reader.pointer->name);
  }
}

void CarvedArrays::report(const Array& lower, const Array& upper) {
  FindingLog::Entry* entry =
      log_.add(FindingKind::OutOfBounds, lower.last_byte_store, lower.pointer->name);
  if (entry == nullptr) {
    return;
  }
  const Extent extent{lower.pointer->name, Space::Shared, lower.begin, upper.begin - lower.begin,
                      lower.pointer->element_size};
  entry->explain = Explain::Addresses;
  entry->rests_on_debug_info = true;
  entry->finding.is_suspicion = true;
  entry->finding.message = fmt::format(
      "a suspicion, since arrays in dynamic shared memory have no stated sizes: the stores up to "
      "{} run {} into {}, which begins {} after {}, and one array's values are then read as the "
      "other's",
      extent.locate(entry->finding, lower.written.end - 1, lower.value_size),
      format_size(lower.written.end - upper.begin), upper.pointer->name, format_size(extent.size),
      extent.name);
}

}  // namespace ptxstep::ptx
