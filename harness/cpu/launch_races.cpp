#include "harness/cpu/launch_races.hpp"

#include <algorithm>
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
               "__ldg "
               "and const __restrict__ make, may be moved above griddepcontrol.wait";
}

/// Whether `later` reads a place through which `earlier` released its stores.
bool reads_flag_of(const ptx::LaunchAccesses& later, const ptx::LaunchAccesses& earlier) {
  return std::ranges::any_of(later.instructions, [&](const InstructionAccesses& each) {
    return each.is_strong && !(each.addresses & earlier.flags).is_empty();
  });
}

}  // namespace

void LaunchRaces::look_ahead(const Launch& launch) {
  const LaunchOrder& order = launch.order;
  Planned planned{parse_kernel_name(launch.kernel).qualified, order};
  std::vector<std::uint64_t> awaited = order.after;
  for (const auto& [stream, last] : last_in_stream_) {
    if (stream == order.stream || stream == 0 || order.stream == 0) {
      awaited.push_back(last);
    }
    planned.previous = stream == order.stream && last < launch.number ? last : planned.previous;
  }
  for (const std::uint64_t number : awaited) {
    if (const auto found = launches_.find(number); found != launches_.end()) {
      for (const auto& [stream, latest] : found->second.latest) {
        planned.latest[stream] = std::max(planned.latest[stream], latest);
      }
    }
  }
  planned.latest[order.stream] = last_in_stream_[order.stream] = launch.number;
  launches_.try_emplace(launch.number, std::move(planned));
  has_overlap_ = has_overlap_ || order.is_programmatic || order.stream != 0;
}

bool LaunchRaces::may_overlap(const Launch& launch) const {
  return has_overlap_ && launches_.contains(launch.number);
}

bool LaunchRaces::is_ordered(std::uint64_t earlier, const Planned& later) const {
  const auto latest = later.latest.find(launches_.at(earlier).order.stream);
  return latest != later.latest.end() && latest->second >= earlier;
}

void LaunchRaces::check(const Launch& launch, ptx::LaunchAccesses accesses, Outcome& outcome) {
  Planned& own = launches_.at(launch.number);
  own.accesses = std::move(accesses);
  for (const Planned* link = &own; link->order.is_programmatic && link->previous;) {
    compare(launch, *link->previous, true, outcome);
    link = &launches_.at(*link->previous);
    if (!link->accesses.triggers_before_wait) {
      break;
    }
  }
  for (const auto& [number, earlier] : launches_) {
    if (number < launch.number && !is_ordered(number, own)) {
      compare(launch, number, false, outcome);
    }
  }
}

void LaunchRaces::compare(const Launch& launch, std::uint64_t earlier, bool is_dependency,
                          Outcome& outcome) const {
  const ptx::LaunchAccesses& own = launches_.at(launch.number).accesses;
  const Planned& other = launches_.at(earlier);
  const bool has_flags = reads_flag_of(own, other.accesses);
  std::set<std::string> reported;
  for (const InstructionAccesses& mine : own.instructions) {
    for (const InstructionAccesses& theirs : other.accesses.instructions) {
      const bool may_race = (mine.writes || theirs.writes) &&
                            !(mine.is_strong && theirs.is_strong) &&
                            (!is_dependency || escapes_dependency(theirs, mine));
      const RangeSet both = may_race ? mine.addresses & theirs.addresses : RangeSet();
      if (both.is_empty()) {
        continue;
      }
      if (has_flags) {
        outcome.caveats.push_back(
            fmt::format("it synchronises with launch {} through memory, so races between the two "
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
