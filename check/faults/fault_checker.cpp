#include "check/faults/fault_checker.hpp"

namespace ptxstep::ptx {

void FaultChecker::on(const FaultyAccess& event) {
  const ThreadStep step = event.step.of_lane(first_lane(event.step.lanes));
  first_fault_ = first_fault_.value_or(step);
  if (context_.blamed_lanes != 0) {
    return;
  }
  if (FindingLog::Entry* entry =
          context_.log.add(event.fault.kind, step, verb_for(event.access.kind))) {
    entry->finding = event.fault;
    entry->finding.count = 1;
    entry->explain = Explain::Addresses;
    entry->access_bytes = event.access.size;
  }
}

}  // namespace ptxstep::ptx
