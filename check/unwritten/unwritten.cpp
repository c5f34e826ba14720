#include "check/unwritten/unwritten.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::string_view branch_effect = "decides a branch";

}  // namespace

UnwrittenReads::Group& UnwrittenReads::group_of(const ThreadStep& step, const std::string& name,
                                                bool is_memory) {
  // Without line information, the copies of an unrolled load can be grouped only by what they read.
  const std::uint64_t place =
      code_.has_line(step.users_pc()) ? code_.place_number(step.users_pc()) : 0;
  return groups_.try_emplace({place, name}, Group{place, name, is_memory}).first->second;
}

std::uint32_t UnwrittenReads::add(const ThreadStep& step, Group& group, std::int64_t index) {
  group.lowest = std::min(group.lowest, index);
  group.highest = std::max(group.highest, index);
  ++group.count;
  // When records run short, a group reuses its last one. The rest are reserved for new groups.
  if (reads_.size() < (group.last_read == 0 ? Tag::max_numbers : Tag::max_numbers / 2)) {
    group.last_read = static_cast<std::uint32_t>(reads_.size());
    reads_.push_back({step, &group, index});
  }
  return group.last_read;
}

Tag UnwrittenReads::read_memory(const MemoryAccess& event, unsigned lane, std::uint64_t address,
                                std::uint32_t size, std::uint32_t unwritten_bytes) {
  // A probe may change these bytes for a moment, and other host threads would see that.
  if (event.is_global()) {
    log_.require_every_block();
  }
  if (last_extent_.space != home_of(event.access.space) || !last_extent_.holds(address, 1)) {
    last_extent_ = extents_.around(event.access.space, address);
  }
  const ThreadStep step = event.step.of_lane(lane);
  Group& group = group_of(step, last_extent_.name, true);
  group.is_in_tensor_memory = last_extent_.is_tensor_memory;
  return {Tag::Kind::Unwritten, add(step, group, last_extent_.index_at(address, size)),
          unwritten_bytes};
}

Tag UnwrittenReads::read_register(const ThreadStep& step, const ShadowedRegister& used, Tag tag) {
  std::uint32_t origin = tag.unwritten_origin();
  if (origin == 0) {
    Group*& group = register_groups_[{step.users_pc(), used.use}];
    if (group == nullptr) {
      group = &group_of(step, "the register " + used.use->name, false);
    }
    origin = add(step, *group, 0);
  }
  return {Tag::Kind::Unwritten, origin, tag.unwritten_bytes() & used.all_bytes()};
}

Tag UnwrittenReads::read_absent_lane(const ThreadStep& step, unsigned source) {
  return {Tag::Kind::Unwritten, add(step, group_of(step, "", false), source), low_bits(4)};
}

Tag UnwrittenReads::compute_undefined(const ThreadStep& step, FindingKind kind,
                                      const std::string& cause) {
  Group& group = group_of(step, cause, false);
  group.kind = kind;
  group.is_data = true;
  return {Tag::Kind::Unwritten, add(step, group, 0), Tag::all_bytes};
}

void UnwrittenReads::note_use(Tag tag, const Rule& rule) {
  if (!rule.only_moves) {
    note_member(tag);
  }
}

void UnwrittenReads::note_member(Tag tag) {
  if (Group* group = reads_[tag.unwritten_origin()].group) {
    group->is_data = true;
  }
}

bool UnwrittenReads::was_only_moved(Tag tag) const {
  // An earlier block may have shown that the value is not padding.
  log_.require_every_block();
  const Group* group = reads_[tag.unwritten_origin()].group;
  return group != nullptr && !group->is_data && !group->name.empty();
}

UnwrittenReads::Group* UnwrittenReads::take_effect(Tag tag, bool is_branch) {
  Group* group = reads_[tag.unwritten_origin()].group;
  if (group == nullptr ||
      (group->guilty_read != 0 && (is_branch || !group->only_decides_branches))) {
    return nullptr;
  }
  group->guilty_read = tag.unwritten_origin();
  group->only_decides_branches = is_branch;
  group->use.reset();
  return group;
}

void UnwrittenReads::report_use(Tag tag, const ThreadStep& step, std::string_view effect,
                                Explain explain) {
  if (Group* group = take_effect(tag, effect == branch_effect)) {
    group->effect = fmt::format("{} at {}", effect,
                                name_place(log_.finding_of(step, FindingKind::Uninitialized)));
    group->use = step;
    group->explain = explain;
  }
}

void UnwrittenReads::report_branch(Tag tag, const ThreadStep& step) {
  report_use(tag, step, branch_effect, Explain::Values);
}

void UnwrittenReads::report_output(Tag tag, const Extent& extent, std::uint64_t address) {
  if (Group* group = take_effect(tag, false)) {
    group->effect = fmt::format("reaches {}[{}]", extent.name, extent.index_at(address, 4));
    group->explain = group->is_memory ? Explain::Addresses : Explain::Nothing;
  }
}

std::optional<ReadKey> UnwrittenReads::key_of(Tag tag) const {
  const Group* group = reads_[tag.unwritten_origin()].group;
  return group != nullptr ? std::optional(ReadKey{group->place, group->name}) : std::nullopt;
}

std::vector<ReadKey> UnwrittenReads::only_branched_on() const {
  std::vector<ReadKey> keys;
  for (const auto& [key, group] : groups_) {
    if (group.only_decides_branches) {
      keys.push_back(key);
    }
  }
  return keys;
}

void UnwrittenReads::finish(const std::set<ReadKey>& harmless) {
  for (const auto& [key, group] : groups_) {
    const Read& read = reads_[group.guilty_read];
    FindingLog::Entry* entry = group.guilty_read == 0 || harmless.contains(key)
                                   ? nullptr
                                   : log_.add(group.kind, read.step, group.name);
    if (entry == nullptr) {
      continue;
    }
    if (group.is_memory) {
      entry->finding.buffer = group.name;
      entry->finding.index = read.index;
    }
    entry->subject = group.use.value_or(read.step);
    entry->explain = group.explain;
    std::string what = group.name + " is read before it is written";
    const Extent extent{.name = group.name, .is_tensor_memory = group.is_in_tensor_memory};
    if (group.kind != FindingKind::Uninitialized) {
      what = group.name;
      entry->subject = read.step;
      entry->explain = Explain::Values;
      entry->rests_on_debug_info = group.kind == FindingKind::Overflow;
    } else if (group.name.empty()) {
      what = fmt::format("a shuffle reads lane {}, which takes no part in it", group.lowest);
    } else if (group.is_memory && group.lowest == group.highest) {
      what = extent.name_element(group.lowest) + " is read unwritten";
    } else if (group.is_memory) {
      what = fmt::format("{} to {} are read unwritten", extent.name_element(group.lowest),
                         extent.name_element(group.highest));
    }
    entry->finding.count = group.count;
    entry->finding.message = fmt::format("{}, and the value {}", what, group.effect);
  }
}

}  // namespace ptxstep::ptx
