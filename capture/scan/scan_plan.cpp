#include "capture/scan/scan_plan.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/bytes.hpp"
#include "capture/scan/growth.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t vector_size = 16;

void set_format(ScanRange& range, ElementType type) {
  // An element is large from a power of 2 that models seldom reach, and that can be squared.
  const auto set = [&](std::uint8_t size, std::uint64_t infinity, std::uint16_t small_exponent,
                       std::uint16_t large_bits) {
    range.element_size = size;
    range.infinity = infinity;
    range.small_exponent = small_exponent;
    range.large_bits = large_bits;
    range.large_exponent = static_cast<std::uint16_t>(max_exponent_of(type));
  };
  switch (type) {
    using enum ElementType;
      // clang-format off
    case E4M3: set(1, 0x7E, 9, 0x7E00); range.flags |= ScanRange::HasNoInfinity; break;
    case E5M2: set(1, 0x7C, 16, 0x7C00); break;
    case F16: set(2, 0x7C00, 6, 0x5400); break;
    case BF16: set(2, 0x7F80, 16, 0x4780); break;
    case F32: case C64: set(4, 0x7F80'0000, 16, 0x4780); break;
    default: set(8, 0x7FF0'0000'0000'0000, 16, 0x40F0); break;
      // clang-format on
  }
}

/// All from the tensor's first byte to its last, for one whose elements have no simple pattern.
ScanRange extent_of(const TensorView& tensor) {
  const ByteRange extent = tensor.extent();
  return {.address = extent.begin, .run_bytes = extent.size()};
}

bool is_written(const ScannedTensor& tensor) { return tensor.role != TensorRole::Input; }

/// Plans one launch of the kernel.
class Planner {
 public:
  Planner(std::span<const ScannedTensor> tensors, bool may_copy)
      : tensors_(tensors), may_copy_(may_copy) {}

  std::optional<PlannedScan> plan(std::uint64_t room) {
    for (const ScannedTensor& tensor : tensors_) {
      if (is_written(tensor) && can_hold_nan(tensor.view.type) && !add_output(tensor)) {
        return std::nullopt;
      }
    }
    scan_.outputs = scan_.ranges.size();
    for (const ScannedTensor& tensor : tensors_) {
      if (!is_written(tensor) || !can_hold_nan(tensor.view.type)) {
        add_input(tensor);
      }
    }
    if (!may_copy_ || scan_.copy_bytes > room) {
      scan_.copy_bytes = 0;
      scan_.copies.clear();
    }
    return std::move(scan_);
  }

 private:
  static bool fills_storage(const ScanRange& range, const TensorView& tensor) {
    return range.runs == 1 && range.run_bytes == tensor.storage.size();
  }

  bool is_overwritten(const ScanRange& range) const {
    return std::ranges::any_of(
        std::span(scan_.ranges).first(scan_.outputs), [&](const ScanRange& output) {
          return ByteRange{range.address, range.end()}.overlaps({output.address, output.end()});
        });
  }

  void add(ScanRange range, const ScannedTensor& tensor) {
    range.slot = tensor.slot;
    range.flags |= tensor.has_status ? ScanRange::HasStatus : 0;
    set_format(range, tensor.view.type);
    if ((range.flags & ScanRange::IsCopied) != 0) {
      const std::uint64_t start = align_down(range.address, vector_size);
      // It is used only if all the copies fit in the arena.
      range.copy_offset = static_cast<std::uint32_t>(scan_.copy_bytes);
      scan_.copies.push_back(
          {{range.address, range.end()}, range.copy_offset + range.address - start});
      scan_.copy_bytes += align_up(range.end(), vector_size) - start;
    }
    scan_.ranges.push_back(range);
  }

  bool add_output(const ScannedTensor& tensor) {
    std::optional<ScanRange> range = range_of(tensor.view);
    if (!range) {
      return false;
    }
    if (tensor.role != TensorRole::Output) {
      range->flags |= ScanRange::Excuses;
      scan_.knows_all_inputs = scan_.knows_all_inputs && tensor.has_status;
      scan_.has_unknown_past = scan_.has_unknown_past || !tensor.has_status;
    }
    // An argument that is only read is found to be so when the operator is run again.
    range->flags |= tensor.role == TensorRole::Unstated ? ScanRange::IsCopied : 0;
    may_copy_ = may_copy_ && tensor.role != TensorRole::InPlace;
    if (!fills_storage(*range, tensor.view)) {
      range->flags |= ScanRange::LeavesUnknown;
      range->flags |= tensor.has_status ? ScanRange::AddsToStatus : 0;
    }
    add(*range, tensor);
    return true;
  }

  void add_input(const ScannedTensor& tensor) {
    const bool is_float = can_hold_nan(tensor.view.type);
    const std::optional<ScanRange> exact = range_of(tensor.view);
    ScanRange range = exact ? *exact : extent_of(tensor.view);
    const bool is_gone = is_overwritten(range) || tensor.role == TensorRole::InPlace;
    may_copy_ = may_copy_ && !is_gone;
    if (tensor.role == TensorRole::Output || (!is_float && !may_copy_)) {
      return;
    }
    range.flags |= ScanRange::IsCopied;
    if (is_float) {
      const bool is_checked = exact && !is_gone;
      range.flags |= is_checked ? ScanRange::IsInput : 0;
      range.flags |= !is_checked || fills_storage(range, tensor.view) ? ScanRange::Excuses : 0;
      scan_.knows_all_inputs = scan_.knows_all_inputs && tensor.has_status;
      scan_.has_unknown_past = scan_.has_unknown_past || (!is_checked && !tensor.has_status);
    }
    ScannedTensor described = tensor;
    described.has_status = tensor.has_status && is_float;
    add(range, described);
  }

  std::span<const ScannedTensor> tensors_;
  bool may_copy_;
  PlannedScan scan_;
};

/// Splits an operator on lists, as an optimizer uses, by the tensors' places in their lists.
std::vector<std::vector<ScannedTensor>> groups_of(std::span<const ScannedTensor> tensors) {
  std::vector<ScannedTensor> common;
  std::map<int, std::vector<ScannedTensor>> by_place;
  for (const ScannedTensor& tensor : tensors) {
    (tensor.list_index < 0 ? common : by_place[tensor.list_index]).push_back(tensor);
  }
  std::vector<std::vector<ScannedTensor>> groups{common};
  for (const auto& [place, members] : by_place) {
    if (groups.back().size() + members.size() > max_scan_ranges) {
      groups.push_back(common);
    }
    groups.back().insert(groups.back().end(), members.begin(), members.end());
  }
  return groups;
}

}  // namespace

std::optional<ScanRange> range_of(const TensorView& tensor) {
  struct Dimension {
    std::uint64_t pitch = 0;
    std::uint64_t count = 0;
  };
  std::vector<Dimension> dimensions;
  std::uint64_t lowest = tensor.address.value;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != 0) {
      const Dimension& added = dimensions.emplace_back(
          Dimension{static_cast<std::uint64_t>(std::abs(tensor.strides[i])) * size_of(tensor.type),
                    static_cast<std::uint64_t>(tensor.shape[i])});
      lowest -= tensor.strides[i] < 0 ? (added.count - 1) * added.pitch : 0;
    }
  }
  std::ranges::sort(dimensions, {}, &Dimension::pitch);
  ScanRange range{.address = lowest, .run_bytes = size_of(tensor.type)};
  std::array<Dimension, 2> outer{{{0, 1}, {0, 1}}};
  std::size_t used = 0;
  for (const Dimension& each : dimensions) {
    if (used == 0 && each.pitch <= range.run_bytes) {
      range.run_bytes += (each.count - 1) * each.pitch;
    } else if (used != 0 && each.pitch == outer[used - 1].pitch * outer[used - 1].count) {
      outer[used - 1].count *= each.count;
    } else if (used < outer.size()) {
      outer[used++] = each;
    } else {
      return std::nullopt;
    }
  }
  if (outer[0].count * outer[1].count > UINT32_MAX) {
    return std::nullopt;
  }
  range.row_pitch = outer[0].pitch;
  range.plane_pitch = outer[1].pitch;
  range.rows = static_cast<std::uint32_t>(outer[0].count);
  range.runs = static_cast<std::uint32_t>(outer[0].count * outer[1].count);
  return range;
}

bool can_hold_nan(ElementType type) { return !is_integer(type); }

unsigned blocks_for_each(std::span<const ScanRange> ranges, unsigned resident_blocks) {
  constexpr std::uint64_t bytes_for_a_block = 4 * vector_size * scan_block_size;
  // That of the GPUs that it was tuned on. The kernels are right on any number.
  constexpr std::uint64_t multiprocessors = 132;
  std::uint64_t largest = 1;
  for (const ScanRange& range : ranges) {
    largest = std::max(largest, (range.run_bytes + vector_size) * range.runs);
  }
  const std::uint64_t limit =
      multiprocessors * (ranges.size() <= few_scan_ranges ? resident_blocks : 1);
  return static_cast<unsigned>(std::min(divide_up(largest, bytes_for_a_block), limit));
}

unsigned PlannedScan::blocks_for_each_output() const {
  return blocks_for_each(std::span(ranges).first(outputs), 2);
}

std::optional<std::vector<PlannedScan>> plan_scans(std::span<const ScannedTensor> tensors,
                                                   std::uint64_t room) {
  std::vector<PlannedScan> scans;
  std::set<std::uint32_t> written_slots;
  const auto add = [&](std::span<const ScannedTensor> group, bool may_copy) {
    std::optional<PlannedScan> scan = Planner(group, may_copy).plan(room);
    if (scan && scan->outputs != 0 && scan->ranges.size() <= max_scan_ranges) {
      for (ScanRange& output : std::span(scan->ranges).first(scan->outputs)) {
        output.flags |= written_slots.insert(output.slot).second ? 0 : ScanRange::AddsToStatus;
      }
      scans.push_back(std::move(*scan));
      return true;
    }
    return scan && scan->outputs == 0;
  };
  if (tensors.size() <= max_scan_ranges) {
    return add(tensors, true) ? std::optional(std::move(scans)) : std::nullopt;
  }
  // Each group must have all the inputs of its outputs.
  const bool is_by_place = std::ranges::none_of(tensors, [](const ScannedTensor& tensor) {
    return tensor.list_index < 0 && is_written(tensor) && !tensor.view.shape.empty() &&
           can_hold_nan(tensor.view.type);
  });
  const auto add_group = [&](const auto& group) { return add(group, false); };
  return is_by_place && std::ranges::all_of(groups_of(tensors), add_group)
             ? std::optional(std::move(scans))
             : std::nullopt;
}

}  // namespace ptxstep
