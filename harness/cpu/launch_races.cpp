#include "harness/cpu/launch_races.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

using ptx::InstructionAccesses;

/// A programmatic launch may begin once the one before it has let it, or has run its last block.
/// That one's stores are visible only after a wait, and ptxas may move a non-coherent load above
/// it.
bool escapes_dependency(const InstructionAccesses& earlier, const InstructionAccesses& later) {
  return (later.precedes_wait || later.is_noncoherent) &&
         (earlier.writes || earlier.follows_trigger);
}

std::string_view what_is_lacking(const InstructionAccesses& later, bool is_dependency) {
  if (!is_dependency) {
    return "they are in different streams, and nothing makes one wait for the other";
  }
  return later.precedes_wait
             ? "this programmatic launch may overlap that one, and has not yet run "
               "griddepcontrol.wait"
             : "this programmatic launch may overlap that one, and a non-coherent load, which "
               "__ldg and const __restrict__ make, may be moved above griddepcontrol.wait";
}

/// Whether `later` reads a place through which `earlier` released its stores.
bool reads_flag_of(const ptx::LaunchAccesses& later, const ptx::LaunchAccesses& earlier) {
  return std::ranges::any_of(later.instructions, [&](const InstructionAccesses& each) {
    return each.is_strong && !(each.addresses & earlier.flags).is_empty();
  });
}

/// The host may be polling such memory, and so learn that the launch has done its work.
bool writes_pinned_memory(const Launch& launch, const ptx::LaunchAccesses& accesses) {
  RangeSet pinned;
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.kind == MemoryKind::PinnedHost) {
      pinned = pinned | RangeSet(buffer.address.value, buffer.address.value + buffer.size());
    }
  }
  return std::ranges::any_of(accesses.instructions, [&](const InstructionAccesses& each) {
    return each.writes && each.is_strong && !(each.addresses & pinned).is_empty();
  });
}

}  // namespace

std::vector<std::uint64_t> LaunchRaces::positions_beside(const LaunchOrder& order) const {
  std::uint64_t first = order.position;
  for (const auto& [stream, position] : order.overlaps) {
    first = std::min(first, position);
  }
  std::vector<std::uint64_t> positions;
  for (const auto& [position, earlier] :
       std::ranges::subrange(launches_.lower_bound(first), launches_.lower_bound(order.position))) {
    if (order.may_overlap(earlier.order)) {
      positions.push_back(position);
    }
  }
  return positions;
}

const LaunchRaces::Planned* LaunchRaces::primary_of(const Planned& launch) const {
  const auto found = launches_.find(launch.order.primary.value_or(launch.order.position));
  return found != launches_.end() && found->first < launch.order.position ? &found->second
                                                                          : nullptr;
}

void LaunchRaces::look_ahead(const Launch& launch) {
  Planned planned{parse_kernel_name(launch.kernel).qualified, launch.order, launch.number};
  std::vector<std::uint64_t> others = positions_beside(launch.order);
  if (const Planned* primary = primary_of(planned)) {
    others.push_back(primary->order.position);
  }
  for (const std::uint64_t position : others) {
    launches_.at(position).may_overlap = planned.may_overlap = true;
  }
  launches_.try_emplace(launch.order.position, std::move(planned));
}

bool LaunchRaces::may_overlap(const Launch& launch) const {
  const auto found = launches_.find(launch.order.position);
  return found != launches_.end() && found->second.may_overlap &&
         found->second.order == launch.order;
}

void LaunchRaces::check(const Launch& launch, ptx::LaunchAccesses accesses, Outcome& outcome) {
  Planned& own = launches_.at(launch.order.position);
  own.writes_to_host = writes_pinned_memory(launch, accesses);
  own.accesses = std::move(accesses);
  for (const Planned* link = primary_of(own); link != nullptr; link = primary_of(*link)) {
    compare(launch, *link, true, outcome);
    if (!link->accesses || !link->accesses->triggers_before_wait) {
      break;
    }
  }
  for (const std::uint64_t position : positions_beside(launch.order)) {
    compare(launch, launches_.at(position), false, outcome);
  }
}

void LaunchRaces::compare(const Launch& launch, const Planned& other, bool is_dependency,
                          Outcome& outcome) const {
  const std::uint64_t earlier = other.number;
  if (!other.accesses) {
    const std::string caveat =
        "it may overlap launches that the CPU did not check, and races with those were not sought";
    if (std::ranges::count(outcome.caveats, caveat) == 0) {
      outcome.caveats.push_back(caveat);
    }
    return;
  }
  const ptx::LaunchAccesses& own = launches_.at(launch.order.position).accesses.value();
  const bool has_flags = other.writes_to_host || reads_flag_of(own, *other.accesses);
  std::set<std::string> reported;
  for (const InstructionAccesses& mine : own.instructions) {
    for (const InstructionAccesses& theirs : other.accesses->instructions) {
      const bool may_race = (mine.writes || theirs.writes) &&
                            !(mine.is_strong && theirs.is_strong) &&
                            (!is_dependency || escapes_dependency(theirs, mine));
      const RangeSet both = may_race ? mine.addresses & theirs.addresses : RangeSet();
      if (both.is_empty()) {
        continue;
      }
      if (has_flags) {
        outcome.caveats.push_back(fmt::format(
            "it may synchronise with launch {} through memory, so races between the two "
            "were not checked",
            earlier));
        return;
      }
      Finding race = mine.place;
      race.address = DeviceAddress{both.ranges().front().begin};
      locate_in_buffers(race, launch, 1);
      race.other = theirs.place.place();
      race.message =
          fmt::format("this {} of {}[{}] races with the {} by launch {} ({}) at {}: {}",
                      mine.writes ? "write" : "read", race.buffer, race.index.value_or(0),
                      theirs.writes ? "write" : "read", earlier, other.kernel,
                      name_place(theirs.place), what_is_lacking(mine, is_dependency));
      if (reported.insert(race.buffer).second) {
        outcome.findings.push_back(std::move(race));
      }
    }
  }
}

}  // namespace ptxstep
