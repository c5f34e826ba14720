#include "check/races/race_groups.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

bool is_atomic(const ShadowAccess& access) { return access.is_strong && !access.moves_data; }

/// Narrows `gap` to its intersection with `other`. Returns false if they have none.
bool narrow_gap(std::optional<RaceGroups::Gap>& gap, const std::optional<RaceGroups::Gap>& other) {
  if (!gap || !other || gap->writes_first != other->writes_first ||
      gap->spans_blocks != other->spans_blocks || gap->after >= other->before ||
      other->after >= gap->before) {
    return false;
  }
  gap->after = std::max(gap->after, other->after);
  gap->before = std::min(gap->before, other->before);
  return true;
}

}  // namespace

std::optional<RaceGroups::Gap> RaceGroups::gap_between(const ShadowAccess& a,
                                                       const ShadowAccess& b) const {
  const std::uint64_t write = code_.place_number(a.writes ? a.pc : b.pc);
  const std::uint64_t read = code_.place_number(a.writes ? b.pc : a.pc);
  if (a.writes == b.writes || write == read || code_.has_line(a.pc) != code_.has_line(b.pc)) {
    return std::nullopt;
  }
  return Gap{std::min(write, read), std::max(write, read), write < read, a.block != b.block};
}

RaceGroups::Group& RaceGroups::group_of(const ShadowAccess& earlier, const ShadowAccess& later,
                                        const std::string& buffer, Pc poll) {
  const auto [known, is_new] = by_pcs_.try_emplace({earlier.pc, later.pc, buffer});
  if (!is_new) {
    return groups_[known->second];
  }
  std::set<std::pair<std::string, std::uint64_t>> places;
  Pc pc = 0;
  for (const auto& [access, other] : {std::pair(earlier, later), std::pair(later, earlier)}) {
    // When a plain access races with an atomic, the plain access is at fault.
    if (!is_atomic(access) || is_atomic(other)) {
      // Without line information, an unrolled loop's copies look like other accesses to the buffer.
      places.emplace(buffer, code_.has_line(access.pc) ? code_.place_number(access.pc) : 0);
      pc = access.pc;
    }
  }
  const std::optional<Gap> gap = gap_between(earlier, later);
  std::optional<Handover> handover;
  if (poll != no_pc) {
    handover = Handover{earlier.block, earlier.agent, later.block, later.agent, poll};
  }
  auto group = std::ranges::find_if(groups_, [&](const Group& each) {
    return (handover && each.handover == handover) ||
           std::ranges::any_of(places, [&](const auto& one) { return each.places.contains(one); });
  });
  if (group == groups_.end()) {
    group = groups_.begin();
    while (group != groups_.end() && !narrow_gap(group->gap, gap)) {
      ++group;
    }
  }
  if (group == groups_.end()) {
    group = groups_.insert(group, {pc, buffer, {buffer}, {}, gap, handover});
  }
  group->places.merge(places);
  known->second = static_cast<std::size_t>(group - groups_.begin());
  return *group;
}

}  // namespace ptxstep::ptx
