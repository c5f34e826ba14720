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

struct RacingPair {
  const InstructionAccesses* earlier = nullptr;
  const InstructionAccesses* later = nullptr;
  DeviceAddress address;
};

std::vector<RacingPair> racing_pairs(const ptx::LaunchAccesses& earlier,
                                     const ptx::LaunchAccesses& later, bool is_dependency) {
  std::vector<RacingPair> pairs;
  for (const InstructionAccesses& mine : later.instructions) {
    for (const InstructionAccesses& theirs : earlier.instructions) {
      const bool may_race = (mine.writes || theirs.writes) &&
                            !(mine.is_strong && theirs.is_strong) &&
                            (!is_dependency || escapes_dependency(theirs, mine));
      if (const RangeSet both = may_race ? mine.addresses & theirs.addresses : RangeSet();
          !both.is_empty()) {
        pairs.push_back({&theirs, &mine, {both.ranges().front().begin}});
      }
    }
  }
  return pairs;
}

std::set<ptx::Pc> loads_among(const std::vector<RacingPair>& pairs,
                              const InstructionAccesses* RacingPair::* side) {
  std::set<ptx::Pc> loads;
  for (const RacingPair& pair : pairs) {
    if (!(pair.*side)->writes) {
      loads.insert((pair.*side)->pc);
    }
  }
  return loads;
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

void LaunchRaces::check(const Launch& launch, ptx::LaunchAccesses accesses, Rerun rerun,
                        Outcome& outcome) {
  Planned& own = launches_.at(launch.order.position);
  own.writes_to_host = writes_pinned_memory(launch, accesses);
  own.accesses = std::move(accesses);
  own.rerun = std::move(rerun);
  own.examined_loads.clear();
  // Each holds its launch's inputs in memory.
  constexpr std::size_t max_reruns = 16;
  std::erase(with_reruns_, launch.order.position);
  with_reruns_.push_back(launch.order.position);
  if (with_reruns_.size() > max_reruns) {
    launches_.at(with_reruns_.front()).rerun = {};
    with_reruns_.pop_front();
  }
  for (const Planned* link = primary_of(own); link != nullptr; link = primary_of(*link)) {
    compare(launch, link->order.position, true, outcome);
    if (!link->accesses || !link->accesses->triggers_before_wait) {
      break;
    }
  }
  for (const std::uint64_t position : positions_beside(launch.order)) {
    compare(launch, position, false, outcome);
  }
}

void LaunchRaces::drop_unused_loads(Planned& launch, const std::set<ptx::Pc>& racing) {
  if (launch.rerun && !std::ranges::includes(launch.examined_loads, racing)) {
    launch.examined_loads.insert(racing.begin(), racing.end());
    launch.accesses = launch.rerun(launch.examined_loads);
  }
}

void LaunchRaces::compare(const Launch& launch, std::uint64_t position, bool is_dependency,
                          Outcome& outcome) {
  Planned& other = launches_.at(position);
  const std::uint64_t earlier = other.number;
  if (!other.accesses) {
    const std::string caveat =
        "it may overlap launches that the CPU did not check, so races with those were not checked";
    if (std::ranges::count(outcome.caveats, caveat) == 0) {
      outcome.caveats.push_back(caveat);
    }
    return;
  }
  Planned& own = launches_.at(launch.order.position);
  const auto find_pairs = [&] {
    return racing_pairs(other.accesses.value(), own.accesses.value(), is_dependency);
  };
  const std::vector<RacingPair> suspects = find_pairs();
  if (suspects.empty()) {
    return;
  }
  if (other.writes_to_host || reads_flag_of(own.accesses.value(), *other.accesses)) {
    outcome.caveats.push_back(
        fmt::format("it may synchronise with launch {} through memory, so races between the two "
                    "were not checked",
                    earlier));
    return;
  }
  const std::set<ptx::Pc> own_loads = loads_among(suspects, &RacingPair::later);
  drop_unused_loads(other, loads_among(suspects, &RacingPair::earlier));
  drop_unused_loads(own, own_loads);
  std::set<std::string> reported;
  for (const auto& [theirs, mine, address] : find_pairs()) {
    Finding race = mine->place;
    race.address = address;
    locate_in_buffers(race, launch, 1);
    race.other = theirs->place.place();
    race.message = fmt::format("this {} of {}[{}] races with the {} by launch {} ({}) at {}: {}",
                               mine->writes ? "write" : "read", race.buffer, race.index.value_or(0),
                               theirs->writes ? "write" : "read", earlier, other.kernel,
                               name_place(theirs->place), what_is_lacking(*mine, is_dependency));
    if (reported.insert(race.buffer).second) {
      outcome.findings.push_back(std::move(race));
    }
  }
}

}  // namespace ptxstep
