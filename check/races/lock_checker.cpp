#include "check/races/lock_checker.hpp"

namespace ptxstep::ptx {

void LockChecker::take(const MemoryAccess& event) {
  FindingLog& log = context_.log;
  log.require_every_block();
  const auto block = event.is_shared() ? std::optional(event.step.block) : std::nullopt;
  for (const unsigned lane : Lanes(event.step.lanes)) {
    const ThreadStep step = event.step.of_lane(lane);
    const std::uint64_t address = event.address(lane);
    const ThreadStep& owner = first_owners_.try_emplace({address, block}, step).first->second;
    // Two different stores may be the two sides of a handshake.
    if (owner.pc != step.pc || (owner.block == step.block && owner.thread == step.thread)) {
      continue;
    }
    if (FindingLog::Entry* entry = log.add(FindingKind::Race, step, "lock", step.pc)) {
      const Extent extent = context_.extents.around(event.access.space, address);
      entry->finding.other = log.finding_of(owner, FindingKind::Race).place();
      entry->finding.message = fmt::format(
          "this write takes the lock {} after a volatile test of it, and so does {}: both may pass "
          "the test before either writes, since volatile does not make the two steps one atomic",
          extent.locate(entry->finding, address, event.length), log.name_thread(owner, &step));
    }
  }
}

}  // namespace ptxstep::ptx
