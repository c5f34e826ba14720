#include "check/bounds/carved_arrays.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::ptx {

CarvedArrays::Number CarvedArrays::add(const SourceArray& pointer, std::uint64_t begin) {
  // A second start is enough to show that a pointer moves.
  if (arrays_.size() == UINT8_MAX || std::ranges::count(arrays_, &pointer, &Array::pointer) == 2) {
    return 0;
  }
  arrays_.push_back({&pointer, begin});
  return static_cast<Number>(arrays_.size());
}

void CarvedArrays::add_access(Number number, const MemoryAccess& event, LaneMask lanes) {
  Array& array = arrays_[number - 1];
  std::vector<Writer>& writers = last_writers_[event.owner];
  writers.resize(std::max(writers.size(), event.range.end));
  for (const unsigned lane : Lanes(lanes)) {
    const ByteRange bytes{event.offset(lane), event.offset(lane) + event.length};
    array.used.cover(bytes.begin, bytes.end);
    const std::span touched = std::span(writers).subspan(bytes.begin, event.length);
    if (event.writes()) {
      if (bytes.end > array.written.end) {
        array.last_byte_store = event.step.of_lane(lane);
      }
      array.written.cover(bytes.begin, bytes.end);
      std::ranges::fill(touched, Writer{event.step.block, number});
      continue;
    }
    for (const Writer& writer : touched) {
      if (writer.block == event.step.block && writer.array != 0 && writer.array != number &&
          array.written.overlaps(bytes)) {
        spoilt_.emplace(number, writer.array);
      }
    }
  }
}

/// A pointer that moves, or that differs from thread to thread, is a cursor and starts no array.
bool CarvedArrays::is_fixed(const Array& array) const {
  return std::ranges::count(arrays_, array.pointer, &Array::pointer) == 1;
}

void CarvedArrays::finish() {
  for (const auto& [reader, writer] : spoilt_) {
    const Array* lower = &arrays_[reader - 1];
    const Array* upper = &arrays_[writer - 1];
    if (upper->begin < lower->begin) {
      std::swap(lower, upper);
    }
    // An array that lies wholly within another of its type is just a part of it.
    const bool is_part = upper->used.end <= lower->used.end &&
                         upper->pointer->element_size == lower->pointer->element_size;
    if (is_fixed(*lower) && is_fixed(*upper) && lower->begin < upper->begin &&
        lower->written.end > upper->begin && !is_part) {
      report(*lower, *upper);
    }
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
      "{} "
      "run {} into {}, which begins {} after {}, and one array's values are then read as the "
      "other's",
      extent.locate(entry->finding, lower.written.end - 1, 1),
      format_size(lower.written.end - upper.begin), upper.pointer->name, format_size(extent.size),
      extent.name);
}

}  // namespace ptxstep::ptx
