#include "capture/record/recorder.hpp"

#include "capture/record/nan_detector.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {

Recorder::Recorder(std::function<SnapshotWriter&()> writer, const CaptureSettings& settings,
                   std::function<std::vector<std::string>()> log,
                   std::function<void(const std::string&)> warn)
    : writer_(std::move(writer)),
      log_(std::move(log)),
      warn_(std::move(warn)),
      triggers_(settings.triggers),
      history_(settings.history),
      memory_(
          [this](std::uint64_t index, ByteSpan bytes) {
            return triggers_.any() ? make_page(index, bytes) : writer_().store_page(index, bytes);
          },
          settings.all_memory) {}

const Launch& Recorder::before_launch(Guest& guest, Launch launch,
                                      const std::vector<Allocation>& variables,
                                      Provenance provenance, bool wanted) {
  memory_.add_reachable(guest, variables, launch);
  is_wanted_ = wanted;
  if (wanted && !triggers_.any()) {
    writer_().add_launch(launch, provenance);
  }
  while (recent_.size() > history_) {
    recent_.pop_front();
  }
  return recent_
      .emplace_back(
          RecordedLaunch{.launch = std::move(launch), .provenance = std::move(provenance)})
      .launch;
}

std::optional<Finding> Recorder::trigger_in(const Launch& launch, Outcome& outcome) {
  if (outcome.fault || !triggers_.any()) {
    return outcome.fault;
  }
  if (triggers_.fault && !outcome.findings.empty()) {
    return outcome.findings.front();
  }
  const auto nan = triggers_.nan && is_wanted_ ? find_written_nan(launch, outcome) : std::nullopt;
  if (nan && !nan->is_inherited) {
    return outcome.findings.emplace_back(nan->finding);
  }
  // One such launch is followed by many, so only the first is told of.
  if (nan && warn_) {
    std::exchange(warn_,
                  {})(fmt::format("{} may only have passed a NaN on, and was not recorded: {}",
                                  display_name(launch.kernel), nan->finding.message));
  }
  return std::nullopt;
}

std::optional<Finding> Recorder::after_launch(Guest& guest, bool started,
                                              std::vector<Finding> findings) {
  RecordedLaunch& current = recent_.back();
  // A quick kernel can fault before its launch call returns, and the call then reports that fault.
  Outcome outcome{.fault = guest.synchronize(), .findings = std::move(findings)};
  const bool ran = started || outcome.fault;
  for (std::size_t i = 0; i < current.launch.buffers.size() && ran && !outcome.fault; ++i) {
    outcome.set_contents(current.launch, i, memory_.read_again(guest, current.launch.buffers[i]));
  }
  std::optional<Finding> trigger = trigger_in(current.launch, outcome);
  current.outcome = std::move(outcome);

  if (triggers_.any() && trigger) {
    write_history();
  } else if (is_wanted_ && !triggers_.any() && ran) {
    writer_().add_outcome(current.launch, *current.outcome);
  } else if (is_wanted_ && !triggers_.any()) {
    writer_().withdraw_launch();
  }
  if (!ran || !is_wanted_) {
    recent_.pop_back();
  }
  return trigger;
}

void Recorder::write_history() {
  if (log_) {
    recent_.back().provenance.log = log_();
  }
  for (const RecordedLaunch& recorded : recent_) {
    writer_().add_launch(recorded.launch, recorded.provenance);
    writer_().add_outcome(recorded.launch, *recorded.outcome);
  }
}

}  // namespace ptxstep
