#include "capture/record/culprit.hpp"

#include <map>

#include "base/text.hpp"

namespace ptxstep {
namespace {

std::vector<RecordedLaunch> run_until_fault(const Suspects& suspects, Device& device) {
  std::vector<RecordedLaunch> ran;
  std::map<DeviceAddress, Blob> changed;
  for (RecordedLaunch each : suspects.launches) {
    for (Buffer& buffer : each.launch.buffers) {
      buffer.contents = changed.try_emplace(buffer.address, buffer.contents).first->second;
    }
    std::vector<std::string> notes;
    each.launch.code = device.adapt(each.launch.code, notes);
    Outcome outcome = device.run(each.launch);
    outcome.findings = each.outcome->findings;
    for (const auto& [place, contents] : outcome.changed) {
      changed[each.launch.buffers[place].address] = contents;
    }
    each.outcome = std::move(outcome);
    if (ran.emplace_back(std::move(each)).outcome->fault) {
      break;
    }
  }
  return ran;
}

/// Empty if the last launch that ran is the one that the program lost.
std::string doubt_about(const std::vector<RecordedLaunch>& ran, const Suspects& suspects) {
  const std::optional<Finding>& fault = ran.back().outcome->fault;
  if (!fault) {
    return "it did not go wrong when it was run again on the saved inputs, so the cause may be a "
           "race, or a copy that followed it";
  }
  for (const RecordedLaunch& each : ran) {
    if (!each.launch.gaps.empty()) {
      return "the snapshot lacks " + join(each.launch.gaps, ", ");
    }
  }
  const bool may_lack_memory =
      suspects.points_to_unsaved_memory && fault->kind == FindingKind::OutOfBounds;
  if (fault->kind != suspects.fault.kind || (may_lack_memory && suspects.launches.size() > 1)) {
    return fmt::format("running it again ended in a fault ({}) that may be another{}",
                       to_string(fault->kind),
                       may_lack_memory ? ", for want of memory that --all-memory would save" : "");
  }
  return {};
}

}  // namespace

Culprit find_culprit(const Suspects& suspects,
                     const std::function<std::unique_ptr<Device>()>& open) {
  Culprit culprit;
  try {
    culprit.launches = run_until_fault(suspects, *open());
    culprit.doubt = doubt_about(culprit.launches, suspects);
  } catch (const Error& error) {
    culprit.doubt = fmt::format("it could not be run again: {}", error.what());
  }
  if (!culprit.doubt.empty()) {
    culprit.launches = {suspects.launches.front()};
    Finding& fault = culprit.launches.front().outcome->fault.emplace(suspects.fault);
    if (suspects.launches.size() > 1) {
      fault.message = fmt::format(
          "one of the {} nodes of the graph that begins with this launch, and perhaps not this "
          "one: {}; --history 1 runs them one by one",
          suspects.launches.size(), fault.message);
    }
  }
  return culprit;
}

}  // namespace ptxstep
