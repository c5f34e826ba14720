#include "ptx/check/unwritten.hpp"

namespace ptxstep::ptx {

UnwrittenReads::Group& UnwrittenReads::group_of(const Moment& moment, const std::string& name,
                                                bool is_memory) {
  // Without lines, the copies of an unrolled load are told only by what they read.
  const std::uint64_t place = log_.has_line(moment.op) ? log_.place_number(moment.op) : 0;
  return groups_.try_emplace({place, name}, Group{name, is_memory}).first->second;
}

std::uint32_t UnwrittenReads::add(const Moment& moment, Group& group, std::int64_t index) {
  group.lowest = std::min(group.lowest, index);
  group.highest = std::max(group.highest, index);
  ++group.count;
  // Once records run short, a group's reads share its last. The rest is kept for new groups.
  if (reads_.size() < (group.last_read == 0 ? Tag::most_numbers : Tag::most_numbers / 2)) {
    group.last_read = static_cast<std::uint32_t>(reads_.size());
    reads_.push_back({moment, &group, index});
  }
  return group.last_read;
}

Tag UnwrittenReads::read_memory(const Accesses& accesses, unsigned lane, std::uint64_t address,
                                std::uint32_t size, std::uint32_t unwritten_bytes) {
  if (last_extent_.space != home_of(accesses.access.space) || !last_extent_.holds(address, 1)) {
    last_extent_ = extents_.around(accesses, address);
  }
  const Moment moment = log_.moment_of({accesses.op, accesses.warp, lane});
  return {
      Tag::Kind::Unwritten,
      add(moment, group_of(moment, last_extent_.name, true), last_extent_.index_at(address, size)),
      unwritten_bytes};
}

Tag UnwrittenReads::read_register(const Site& site, const ShadowedRegister& used, Tag tag) {
  std::uint32_t origin = tag.unwritten_origin();
  if (origin == 0) {
    const Moment moment = log_.moment_of(site);
    origin = add(moment, group_of(moment, "the register " + used.use->name, false), 0);
  }
  return {Tag::Kind::Unwritten, origin, tag.unwritten_bytes() & used.all_bytes()};
}

Tag UnwrittenReads::read_absent_lane(const Site& site, unsigned source) {
  const Moment moment = log_.moment_of(site);
  return {Tag::Kind::Unwritten, add(moment, group_of(moment, "", false), source), low_bits(4)};
}

bool UnwrittenReads::is_from_register(Tag tag) const {
  const Group* group = reads_[tag.unwritten_origin()].group;
  return group != nullptr && !group->is_memory && !group->name.empty();
}

FindingLog::Entry* UnwrittenReads::first_effect(Tag tag, std::string effect) {
  const Read& read = reads_[tag.unwritten_origin()];
  Group* group = read.group;
  if (group == nullptr || group->entry != nullptr) {
    return nullptr;
  }
  group->entry = log_.add(FindingKind::Uninitialized, read.moment, group->name);
  group->effect = std::move(effect);
  if (group->entry != nullptr && group->is_memory) {
    group->entry->finding.buffer = group->name;
    group->entry->finding.index = read.index;
    group->entry->explain = Explain::Addresses;
  }
  return group->entry;
}

void UnwrittenReads::report_use(Tag tag, const Site& site, std::string_view effect,
                                Explain explain) {
  const Group* group = reads_[tag.unwritten_origin()].group;
  if (group == nullptr || group->entry != nullptr) {
    return;
  }
  const std::string place = place_of(finding_at(site, FindingKind::Uninitialized, {}));
  if (FindingLog::Entry* entry = first_effect(tag, fmt::format("{} at {}", effect, place))) {
    entry->subject = log_.moment_of(site);
    entry->explain = explain;
  }
}

void UnwrittenReads::report_output(Tag tag, const Extent& extent, std::uint64_t address) {
  const Group* group = reads_[tag.unwritten_origin()].group;
  if (group != nullptr && group->entry == nullptr) {
    first_effect(tag, fmt::format("reaches {}[{}]", extent.name, extent.index_at(address, 4)));
  }
}

void UnwrittenReads::finish() {
  for (const auto& [key, group] : groups_) {
    if (group.entry == nullptr) {
      continue;
    }
    std::string what = group.name + " is read before it is written";
    if (group.name.empty()) {
      what = fmt::format("a shuffle reads lane {}, which takes no part in it", group.lowest);
    } else if (group.is_memory && group.lowest == group.highest) {
      what = fmt::format("{}[{}] is read unwritten", group.name, group.lowest);
    } else if (group.is_memory) {
      what = fmt::format("{0}[{1}] to {0}[{2}] are read unwritten", group.name, group.lowest,
                         group.highest);
    }
    group.entry->finding.count = group.count;
    group.entry->finding.message = fmt::format("{}, and the value {}", what, group.effect);
  }
}

}  // namespace ptxstep::ptx
