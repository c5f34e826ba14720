#include "check/races/race_reporter.hpp"

#include "check/races/idioms.hpp"

namespace ptxstep::ptx {
namespace {

std::string name_access(const ShadowAccess& access) {
  if (access.frees) {
    return "free";
  }
  return fmt::format("{}{}", access.is_by_thread() ? "" : "asynchronous ",
                     access.writes ? "write" : "read");
}

std::string_view what_is_lacking(const Conflict& conflict) {
  const ShadowAccess& earlier = conflict.earlier;
  const ShadowAccess& later = conflict.later;
  const bool is_one_warp = nearness(earlier, later) == 2;
  if (conflict.flaw == Conflict::Flaw::NoProxyFence) {
    return "no fence.proxy.async comes between them";
  }
  if (conflict.flaw == Conflict::Flaw::NotCoherent) {
    return "a non-coherent load (from __ldg, const __restrict__ or a texture) need not see the "
           "launch's own stores";
  }
  if (!earlier.is_by_thread()) {
    return earlier.block == later.block
               ? "nothing waited for that to finish"
               : "nothing waited for that to finish, at a scope that includes both blocks";
  }
  if (earlier.moves_data && later.moves_data) {
    return is_one_warp ? "no __syncwarp orders them, and since sm_70 volatile does not"
                       : "no barrier or fence orders them, and volatile does not";
  }
  if (earlier.is_strong && later.is_strong) {
    return "their scopes do not reach the other block";
  }
  return is_one_warp ? "no __syncwarp or barrier orders them" : "no barrier or fence orders them";
}

}  // namespace

void RaceReporter::excuse(std::string_view idiom, const Conflict& conflict) {
  if (context_.launch.strictness == Strictness::Strict) {
    report(conflict);
  } else if (idiom == idiom::first_guess && !conflict.earlier.writes) {
    // It is listed at the load, whichever of the two ran first.
    context_.log.tolerate(idiom, conflict.earlier.step());
  } else {
    context_.log.tolerate(idiom, conflict.step.of_lane(conflict.lane));
  }
}

void RaceReporter::report(const Conflict& conflict) {
  const auto& [step, lane, earlier, later, space, address, value_size, flaw] = conflict;
  if (!earlier.writes && context_.launch.hides_order_of_reads) {
    return;
  }
  // Below a kernel's own variables lies the shared memory that the system reserves.
  if (space == Space::Shared && address < first_own_shared_byte_ &&
      context_.launch.strictness != Strictness::Strict) {
    context_.log.tolerate(idiom::group_scratch, step.of_lane(lane));
    return;
  }
  for (const ShadowAccess& access : {earlier, later}) {
    if (!access.writes && access.is_by_thread()) {
      racing_loads_.insert(access.pc);
    }
  }
  FindingLog& log = context_.log;
  const Extent extent = context_.extents.around(space, address);
  RaceGroups::Group& group =
      groups_.group_of(earlier, later, extent.name, last_polls_[step.resident][step.warp]);
  FindingLog::Entry* entry = log.add(FindingKind::Race, step.of_lane(lane), group.buffer, group.pc);
  log.note_race_in(extent.name);
  if (entry == nullptr) {
    if (group.entry != nullptr && group.buffers.insert(extent.name).second) {
      group.entry->finding.message += fmt::format("; likewise for {}", extent.name);
    }
    return;
  }
  group.entry = entry;
  const ThreadStep other = earlier.step();
  const Finding there = log.finding_of(other, FindingKind::Race);
  entry->explain = Explain::Addresses;
  entry->finding.message = fmt::format(
      "this {} of {} races with the {} by {} at {}: {}", name_access(later),
      extent.locate(entry->finding, address, value_size), name_access(earlier),
      log.name_thread(other, &entry->cause), name_place(there), what_is_lacking(conflict));
  entry->finding.other = there.place();
}

}  // namespace ptxstep::ptx
