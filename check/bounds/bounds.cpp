#include "check/bounds/bounds.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "check/rules/value_source.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

Tag pointer_in(const Execution& execution, std::size_t source, unsigned lane) {
  const Tag tag = execution.source_tag(source, lane);
  return tag.kind() == Tag::Kind::Pointer ? tag : Tag();
}

/// Returns the tag of the source pointer that is closest in value to the result. Aligning,
/// swizzling and selecting all leave a pointer close to what it was.
Tag nearest_pointer(const Execution& execution, unsigned lane) {
  const Rule& rule = *execution.rule;
  const std::uint64_t result = execution.value_of(rule.results.front(), lane);
  std::uint64_t min_distance = rule.selects ? 1 : 256 * kib;
  Tag nearest;
  for (std::size_t i = 0; i < rule.sources.size() && rule.results.front().width >= 4; ++i) {
    const std::uint64_t source = execution.source(i, lane);
    const std::uint64_t distance = std::max(source, result) - std::min(source, result);
    // A shared address with its upper bits masked off is no longer a pointer.
    if (const Tag tag = pointer_in(execution, i, lane);
        tag && distance < min_distance && distance <= result / 2) {
      nearest = tag;
      min_distance = distance;
    }
  }
  return nearest;
}

LaneMask lanes_outside(const Extent& extent, const MemoryAccess& event, LaneMask lanes) {
  LaneMask outside = 0;
  if (!extent.holds(event.buffer + event.range.begin, event.range.size())) {
    for (const unsigned lane : Lanes(lanes)) {
      outside |= extent.holds(event.address(lane), event.length) ? 0 : 1U << lane;
    }
  }
  return outside;
}

std::string distance_from(const Extent& extent, std::uint64_t address, std::uint64_t length) {
  const std::int64_t offset =
      Extent{.space = extent.space, .begin = extent.begin}.index_at(address, 1);
  const auto distance = static_cast<std::uint64_t>(offset);
  if (offset < 0) {
    return format_size(0 - distance) + " before its start";
  }
  if (distance < extent.size) {
    return fmt::format("running {} past its end", format_size(distance + length - extent.size));
  }
  return distance == extent.size ? "just past its end"
                                 : format_size(distance - extent.size) + " past its end";
}

/// The name of the tensor that holds the address, or else of the buffer.
std::string name_at(const Extent& extent, std::uint64_t address) {
  Finding unused;
  const std::optional<NamedElement> element = extent.locate_in_tensor(unused, address);
  return element && element->extent.overlaps({address, address + 1}) ? element->tensor
                                                                     : extent.name;
}

}  // namespace

Tag Bounds::add_base(BaseObject object) {
  if (bases_.size() == Tag::max_numbers) {
    return {};
  }
  bases_.push_back(std::move(object));
  return {Tag::Kind::Pointer, static_cast<std::uint32_t>(bases_.size() - 1)};
}

Tag Bounds::tag_for_value(std::uint64_t value, bool is_parameter) {
  const auto outside_margins = [&](std::uint64_t address) {
    const std::optional<BufferView> buffer = launch_.memory.find(address);
    return buffer && extents_.reaches_margin(buffer->address, address - buffer->address + 1)
               ? std::nullopt
               : buffer;
  };
  const std::optional<BufferView> at = outside_margins(value);
  const std::optional<BufferView> before =
      !at || at->address == value ? outside_margins(value - 1) : std::nullopt;
  const std::optional<BufferView>& region = at ? at : before;
  if (!region) {
    return {};
  }
  const bool is_between = at && before;
  const std::uint64_t key = is_parameter || !at ? value : region->address + (is_between ? 0 : 1);
  const auto [entry, is_new] = global_bases_.try_emplace({key, is_parameter});
  if (is_new) {
    BaseObject object{extents_.of(*region),
                      is_between ? std::optional(extents_.of(*before)) : std::nullopt};
    if (is_parameter) {
      object.extent.pointer = DeviceAddress{value};
    }
    const auto next = std::ranges::upper_bound(launch_.landmarks, DeviceAddress{value});
    if (next != launch_.landmarks.end() && object.extent.holds(next->value, 1)) {
      object.next_landmark = next->value;
    }
    if (is_parameter && (value != region->address || object.next_landmark != UINT64_MAX)) {
      object.footprint = Footprint{{value}};
    }
    entry->second = add_base(std::move(object));
  }
  return entry->second;
}

Extent Bounds::extent_of(const VariableUse& variable, std::uint64_t base) const {
  const Space space = home_of(variable.space);
  if (const auto buffer = space == Space::Global ? launch_.memory.find(base) : std::nullopt) {
    return extents_.of(*buffer);
  }
  Extent extent{plain_variable_name(variable.name), space, base + variable.offset, variable.size};
  if (space == Space::Parameter) {
    extent.begin -= parameter_window;
  } else if (space == Space::Shared) {
    extent.begin = shared_offset_of(extent.begin);
    extent.size = variable.size != 0 ? variable.size : extents_.shared_bytes_from(extent.begin);
  }
  return extent;
}

Tag Bounds::tag_for_variable(const Execution& execution) {
  const VariableUse& variable = *execution.rule->uses->variable;
  const unsigned lane = first_lane(execution.lanes);
  const auto base = execution.registers.get<std::uint64_t>(variable.base, lane);
  const auto [entry, is_new] = variable_bases_.try_emplace({&variable, base});
  if (is_new) {
    BaseObject object{.extent = extent_of(variable, base),
                      .is_dynamic_shared = variable.space == Space::Shared && variable.size == 0};
    // Without debug information, the arrays that are carved from it would be taken for it.
    if (object.is_dynamic_shared && launch_.values->rules.kernel().debug_info) {
      object.carved = carved_.add_variable(object.extent.name, object.extent.begin);
    }
    entry->second = add_base(std::move(object));
  }
  return entry->second;
}

Tag Bounds::narrow(const Execution& execution, unsigned lane, Tag outer) {
  if (outer.kind() != Tag::Kind::Pointer || outer == mixed_pointer) {
    return outer;
  }
  const SourceArray& array = *execution.rule->source.array;
  const BaseObject& whole = bases_[outer.number()];
  std::uint64_t begin = array.is_indexed
                            ? execution.source(0, lane)
                            : execution.value_of(execution.rule->results.front(), lane);
  if (window_of(whole.extent.space) != 0) {
    begin = static_cast<std::uint32_t>(begin);
  }
  // An array that lies outside its whole must go on being judged by that.
  if (!whole.extent.holds(begin, array.size) || (array.size == 0 && !whole.is_dynamic_shared)) {
    return outer;
  }
  const auto [entry, is_new] = array_bases_.try_emplace({&array, begin});
  if (is_new && array.size != 0) {
    entry->second =
        add_base({.extent = {array.name, whole.extent.space, begin, array.size, array.element_size},
                  .is_from_debug_info = true});
  } else if (is_new) {
    entry->second = add_base({.extent = whole.extent,
                              .is_dynamic_shared = true,
                              .carved = carved_.add(array, whole.extent.name, begin)});
  }
  return entry->second ? entry->second : outer;
}

Tag Bounds::tag_for_result(const Execution& execution, unsigned lane) {
  const Rule& rule = *execution.rule;
  const Tag first = pointer_in(execution, 0, lane);
  const Tag last = pointer_in(execution, rule.sources.size() - 1, lane);
  const bool has_two = rule.sources.size() > 1;
  switch (rule.pointers) {
    case Rule::Pointers::Keep:
      return first;
    case Rule::Pointers::Add:
      if (has_two && first && last) {
        return mixed_pointer;
      }
      return first ? first : last;
    case Rule::Pointers::MultiplyAdd:
      return rule.sources.back().slot == execution.op().slots[3] ? last : mixed_pointer;
    case Rule::Pointers::Subtract:
      if (has_two && first == last) {
        return first == mixed_pointer ? first : Tag();
      }
      if (has_two) {
        return last ? mixed_pointer : first;
      }
      return rule.sources[0].slot == execution.op().slots[1] ? first : mixed_pointer;
    case Rule::Pointers::Negate:
      return mixed_pointer;
    default:
      return nearest_pointer(execution, lane);
  }
}

/// Returns the tag of the pointer behind an access. With several address operands, it prefers one
/// whose extent holds the access, and gives up on reaching one of unknown origin.
Tag Bounds::pointer_of(const Execution& execution, unsigned lane, Space space,
                       std::uint64_t address, std::uint64_t length) {
  const Rule& rule = *execution.rule;
  if (rule.addresses_tensor && space != Space::Shared) {
    return {};
  }
  const bool names_variable = rule.uses->variable && rule.uses->variable->is_address;
  Tag chosen;
  for (std::size_t i = 0; i < rule.addresses.size() + (names_variable ? 1 : 0); ++i) {
    const Tag tag = i < rule.addresses.size() ? execution.shadows->at(rule.addresses[i].index, lane)
                                              : tag_for_variable(execution);
    if (tag.kind() != Tag::Kind::Pointer || tag == mixed_pointer) {
      return {};
    }
    const Extent& extent = bases_[tag.number()].extent;
    if (extent.space == space && extent.holds(address, length)) {
      return tag;
    }
    chosen = extent.space == space && !chosen ? tag : chosen;
  }
  return chosen;
}

LaneMask Bounds::check_lanes(const Execution& execution, const MemoryAccess& event) {
  const Rule& rule = *execution.rule;
  const Space space = home_of(event.access.space);
  const bool is_simple = rule.addresses.size() == 1 && !rule.uses->variable;
  const bool is_uniform =
      rule.addresses.empty() ||
      (is_simple && execution.shadows->common(rule.addresses[0].index, event.step.lanes));
  const bool reaches_margin =
      event.is_global() && extents_.reaches_margin(event.buffer, event.range.end);
  LaneMask strays = 0;
  for (LaneMask left = event.step.lanes; left != 0;) {
    const unsigned leader = first_lane(left);
    const LaneMask lanes = is_uniform ? left : 1U << leader;
    left &= ~lanes;
    const Tag tag = pointer_of(execution, leader, space, event.address(leader), event.length);
    if (!tag) {
      strays |= reaches_margin ? report_margin_accesses(event, lanes) : 0;
      continue;
    }
    BaseObject& object = bases_[tag.number()];
    const LaneMask outside = lanes_outside(object.extent, event, lanes);
    object.was_used_within = object.was_used_within || outside != lanes;
    if (object.footprint) {
      add_to_footprint(object, event, lanes & ~outside);
    }
    if (object.carved != 0) {
      carved_.add_access(object.carved, event, lanes & ~outside);
    }
    for (const unsigned lane : Lanes(outside)) {
      report_stray(event, lane, object);
    }
    strays |= object.before && !object.was_used_within ? 0 : outside;
  }
  return strays;
}

/// No pointer may lead into a margin, so such an access is wrong even if its origin was lost.
LaneMask Bounds::report_margin_accesses(const MemoryAccess& event, LaneMask lanes) {
  LaneMask strays = 0;
  for (const unsigned lane : Lanes(lanes)) {
    const auto nearest = extents_.reaches_margin(event.buffer, event.offset(lane) + event.length)
                             ? extents_.nearest_buffer(event.address(lane))
                             : std::nullopt;
    if (nearest) {
      BaseObject object{*nearest};
      report_stray(event, lane, object);
      strays |= 1U << lane;
    }
  }
  return strays;
}

void Bounds::add_to_footprint(BaseObject& object, const MemoryAccess& event, LaneMask lanes) {
  Footprint& footprint = *object.footprint;
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t address = event.address(lane);
    const bool writes = event.writes();
    (writes ? footprint.written : footprint.read).cover(address, address + event.length);
    if (!writes || address + event.length <= object.next_landmark) {
      continue;
    }
    if (!footprint.crossing) {
      Finding first = log_.finding_of(event.step.of_lane(lane), FindingKind::OutOfBounds);
      object.extent.locate(first, address, value_size_of(event.length, event.elements));
      footprint.crossing = {{object.next_landmark}, std::move(first)};
    }
    footprint.crossing->first.count = footprint.crossing->first.count.value_or(0) + 1;
    footprint.crossing->last_block = position_in(launch_.grid, event.step.block);
    footprint.crossing->last_thread = position_in(launch_.block, event.step.thread(lane));
  }
}

void Bounds::describe(FindingLog::Entry& entry, const Extent& extent, const Stray& stray) {
  const std::uint64_t value_size = value_size_of(stray.length, stray.elements);
  const std::uint64_t unit = extent.element_size_for(value_size);
  // For a vector that starts in bounds, name its first element that is out of bounds.
  const std::uint64_t named =
      extent.holds(stray.address, 1) ? extent.begin + extent.size : stray.address;
  entry.explain = Explain::Addresses;
  const std::string element = extent.locate(entry.finding, named, value_size);
  Extent array = extent;
  std::string size = fmt::format("{} has {}{}", extent.name, counted(extent.size / unit, "element"),
                                 extent.element_size == 0 ? " of " + counted(unit, "byte") : "");
  if (const std::optional<NamedElement> in_tensor = extent.locate_in_tensor(entry.finding, named)) {
    array.begin = in_tensor->extent.begin;
    array.size = in_tensor->extent.size();
    size = fmt::format("{} is {}", in_tensor->tensor, in_tensor->shape);
  }
  entry.finding.message =
      fmt::format("{}-byte {} {}, {}{}; {}", stray.length, verb_for(stray.kind), element,
                  distance_from(array, stray.address, stray.length), stray.landing, size);
}

void Bounds::report_stray(const MemoryAccess& event, unsigned lane, BaseObject& object) {
  const ThreadStep step = event.step.of_lane(lane);
  const std::uint64_t address = event.address(lane);
  if (object.before && !object.was_used_within && object.before->holds(address, event.length)) {
    constexpr std::size_t max_kept = 1024;
    if (object.uses_before.size() < max_kept) {
      object.uses_before.emplace_back(step, address);
    }
    return;
  }
  const std::string topic = object.extent.name + std::string(verb_for(event.access.kind));
  if (FindingLog::Entry* entry = log_.add(FindingKind::OutOfBounds, step, topic)) {
    const Extent other = extents_.around(event.access.space, address);
    const bool is_named =
        other.size != 0 && other.begin != object.extent.begin && !object.is_from_debug_info;
    entry->rests_on_debug_info = object.is_from_debug_info;
    describe(*entry, object.extent,
             {event.access.kind, address, event.length, event.elements,
              is_named ? ", landing in " + name_at(other, address) : ""});
  }
}

bool Bounds::report_fault(const Execution& execution, const FaultyAccess& event) {
  const Access& access = event.access;
  const unsigned lane = first_lane(event.step.lanes);
  const ThreadStep step = event.step.of_lane(lane);
  std::uint64_t address = event.address;
  const Space space = home_of(access.space == Space::Generic ? space_at(address) : access.space);
  address -= access.space == Space::Generic ? window_of(space) : 0;
  address -= space == Space::Parameter ? parameter_window : 0;
  const Tag tag = pointer_of(execution, lane, space, address, access.size);
  const Extent& extent = bases_[tag.number()].extent;
  const std::uint64_t own = space == Space::Shared ? shared_offset_of(address) : address;
  if (!tag || extent.holds(own, access.size)) {
    return false;
  }
  const std::string topic = extent.name + std::string(verb_for(access.kind));
  if (FindingLog::Entry* entry = log_.add(FindingKind::OutOfBounds, step, topic)) {
    entry->rests_on_debug_info = bases_[tag.number()].is_from_debug_info;
    describe(*entry, extent, {access.kind, address, access.size, event.elements});
  }
  return true;
}

void Bounds::finish() {
  carved_.finish();
  for (const BaseObject& object : bases_) {
    for (std::size_t i = 0; object.was_used_within && i < object.uses_before.size(); ++i) {
      const auto& [step, address] = object.uses_before[i];
      if (FindingLog::Entry* entry = log_.add(FindingKind::OutOfBounds, step, object.extent.name)) {
        entry->explain = Explain::Addresses;
        entry->finding.message = fmt::format(
            "access to {}, {}, landing in {}", object.extent.locate(entry->finding, address, 4),
            distance_from(object.extent, address, 1), name_at(*object.before, address));
      }
    }
  }
}

std::vector<Footprint> Bounds::footprints() const {
  std::vector<Footprint> all;
  for (const BaseObject& object : bases_) {
    if (object.footprint) {
      all.push_back(*object.footprint);
    }
  }
  std::ranges::sort(all, {}, &Footprint::pointer);
  return all;
}

bool Bounds::depends_on_other_blocks() const {
  return carved_.has_suspects() || std::ranges::any_of(bases_, [](const BaseObject& object) {
           return !object.uses_before.empty() || (object.footprint && object.footprint->crossing);
         });
}

}  // namespace ptxstep::ptx
