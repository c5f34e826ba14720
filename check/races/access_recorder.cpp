#include "check/races/access_recorder.hpp"

namespace ptxstep::ptx {

void AccessRecorder::on(const DependentsTrigger& trigger) {
  if (!std::exchange(has_triggered_[trigger.step.resident], true)) {
    triggers_before_wait_ =
        triggers_before_wait_ || ordering_.lanes_past_dependency(trigger.step) == 0;
  }
}

void AccessRecorder::add(const MemoryAccess& event, LaneMask lanes) {
  const LaneMask past = ordering_.lanes_past_dependency(event.step);
  add(event, lanes & past, false);
  add(event, lanes & ~past, true);
}

void AccessRecorder::add(const MemoryAccess& event, LaneMask lanes, bool precedes_wait) {
  if (lanes == 0) {
    return;
  }
  const bool follows_trigger = has_triggered_[event.step.resident];
  const auto [entry, is_new] =
      gathered_.try_emplace({event.step.pc, event.writes(), precedes_wait, follows_trigger});
  auto& [accesses, recent] = entry->second;
  if (is_new) {
    accesses = {context_.log.finding_of(event.step.of_lane(0), FindingKind::Race),
                {},
                event.writes(),
                (event.semantics.is_strong || event.access.kind == AccessKind::Atomic) &&
                    (event.semantics.is_implicit || event.semantics.scope == MemoryScope::Gpu),
                event.semantics.is_noncoherent,
                precedes_wait,
                follows_trigger,
                event.step.pc};
    accesses.place.block = accesses.place.thread = std::nullopt;
  }
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t address = event.address(lane);
    if (recent.empty() || address < recent.back().begin || address > recent.back().end) {
      recent.emplace_back();
    }
    recent.back().cover(address, address + event.length);
  }
  if (recent.size() > 4 * kib + accesses.addresses.ranges().size()) {
    accesses.addresses = accesses.addresses | RangeSet(std::exchange(recent, {}));
  }
}

void AccessRecorder::add(const AccessRecorder& other) {
  triggers_before_wait_ = triggers_before_wait_ || other.triggers_before_wait_;
  for (const auto& [key, part] : other.gathered_) {
    RangeSet& addresses = gathered_.try_emplace(key, part).first->second.accesses.addresses;
    addresses = addresses | part.accesses.addresses | RangeSet(part.recent);
  }
}

LaunchAccesses AccessRecorder::result() const {
  std::vector<ByteRange> flags;
  for (const std::uint64_t address : ordering_.released_addresses()) {
    flags.push_back({address, address + 1});
  }
  LaunchAccesses all{{}, RangeSet(std::move(flags)), triggers_before_wait_};
  for (const auto& [key, gathered] : gathered_) {
    all.instructions.emplace_back(gathered.accesses).addresses =
        gathered.accesses.addresses | RangeSet(gathered.recent);
  }
  return all;
}

}  // namespace ptxstep::ptx
