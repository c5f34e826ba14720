#include "capture/supervisor/recorder.hpp"

#include <algorithm>
#include <ranges>

#include "base/scratch_store.hpp"
#include "harness/launch/index_assert.hpp"
#include "harness/launch/nan_detector.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

Recorder::Recorder(std::function<SnapshotWriter&()> writer, AllocationTable& table, int device,
                   const CaptureSettings& settings, std::function<void(const std::string&)> warn)
    : writer_(std::move(writer)),
      warn_(std::move(warn)),
      triggers_(settings.watch.triggers),
      history_(settings.watch.history),
      ignored_(settings.ignore_patterns),
      memory_(
          table, device, names_,
          [this](std::uint64_t index, ByteSpan bytes) {
            return triggers_.any() ? make_page(index, bytes) : writer_().store_page(index, bytes);
          },
          settings.all_memory) {
  if (triggers_.any()) {
    // Most pages are replaced within a step, and are not worth writing to a file.
    set_scratch_memory_budget(640 * mib);
  } else {
    // Create the writer now, since many threads will ask for it later.
    writer_();
  }
}

void Recorder::withdraw_last() {
  if (std::exchange(last_written_, {})) {
    writer_().withdraw_launch();
  }
}

void Recorder::bring_to_end(std::uint64_t id) {
  if (!triggers_.any() && last_written_ != id) {
    withdraw_last();
    writer_().add_launch(running_.at(id).launch, running_.at(id).provenance);
    last_written_ = id;
    if (const auto& step = running_.at(id).launch.op) {
      written_operators_.insert(step->id);
    }
  }
}

bool Recorder::before_launch(std::uint64_t id, ProgramMemory& memory, RecordedLaunch launch,
                             const std::vector<Allocation>& variables, const PoolView& pools) {
  const bool is_shared = memory_.add_reachable(memory, variables, pools, launch.launch);
  running_.emplace(id, std::move(launch));
  bring_to_end(id);
  return is_shared;
}

bool Recorder::reaches_host_memory(std::uint64_t id) const {
  return std::ranges::any_of(running_.at(id).launch.buffers, [](const Buffer& buffer) {
    return buffer.kind == MemoryKind::PinnedHost || buffer.kind == MemoryKind::Managed;
  });
}

std::optional<Finding> Recorder::trigger_in(const Launch& launch, Outcome& outcome) {
  if (outcome.fault || !triggers_.any()) {
    return outcome.fault;
  }
  if (triggers_.fault && !outcome.findings.empty()) {
    return outcome.findings.front();
  }
  if (ignored_.matches_kernel(launch.kernel) || (launch.op && ignored_.matches(launch.op->site))) {
    return std::nullopt;
  }
  auto nan = triggers_.nan ? find_written_nan(launch, outcome) : std::nullopt;
  nan = !nan && triggers_.inf ? find_written_nan(launch, outcome, NonFinite::Infinity) : nan;
  if (nan && !nan->is_inherited) {
    return outcome.findings.emplace_back(nan->finding);
  }
  // Many more launches will pass the NaN on, so warn only about the first.
  if (nan && warn_) {
    std::exchange(warn_, {})(fmt::format(
        "{} may only have passed {} on, and was not recorded: {}", display_name(launch.kernel),
        triggers_.nan ? "a NaN" : "an infinity", nan->finding.message));
  }
  return std::nullopt;
}

std::optional<Finding> Recorder::after_launch(std::uint64_t id, ProgramMemory& memory,
                                              Ending ending, const PoolView& pools) {
  RecordedLaunch& current = running_.at(id);
  Launch& launch = current.launch;
  Outcome& outcome = current.outcome ? *current.outcome : current.outcome.emplace();
  outcome.fault = ending.fault;
  for (std::size_t i = 0; i < launch.buffers.size() && ending.has_run && !outcome.fault; ++i) {
    if (std::optional<Blob> contents = memory_.read_again(memory, pools, launch.buffers[i])) {
      outcome.set_contents(launch, i, std::move(*contents));
    } else {
      ending.gap = fmt::format("what it wrote to {}, which was freed", launch.buffers[i].name);
    }
  }
  const bool has_new_gap = !ending.gap.empty() && std::ranges::count(launch.gaps, ending.gap) == 0;
  if (has_new_gap) {
    launch.gaps.push_back(ending.gap);
  }
  if (last_written_ == id && (has_new_gap || !ending.has_run)) {
    withdraw_last();
  }
  if (outcome.fault) {
    explain_index_assert(launch, *outcome.fault);
  }
  std::optional<Finding> trigger = ending.has_run ? trigger_in(launch, outcome) : std::nullopt;
  if (ending.has_run && triggers_.any()) {
    recent_.push_back(std::move(current));
    if (recent_.size() > history_ + 1) {
      recent_.pop_front();
    }
  } else if (ending.has_run) {
    bring_to_end(id);
    writer_().add_outcome(launch, outcome);
    last_written_.reset();
  }
  running_.erase(id);
  // If the process is killed, the snapshot should have the inputs of a launch that was running.
  if (!running_.empty() && !trigger) {
    bring_to_end(running_.rbegin()->first);
  }
  return trigger;
}

void Recorder::update_operator(const std::shared_ptr<const Operator>& step) {
  const auto update = [&](RecordedLaunch& recorded) {
    if (recorded.launch.op && recorded.launch.op->id == step->id) {
      recorded.launch.op = step;
    }
  };
  std::ranges::for_each(recent_, update);
  std::ranges::for_each(std::views::values(running_), update);
  if (!triggers_.any() && written_operators_.contains(step->id)) {
    writer_().update_operator(*step);
  }
}

void Recorder::write_history(std::vector<std::string> log) {
  if (recent_.empty()) {
    return;
  }
  recent_.back().provenance.log = std::move(log);
  for (const RecordedLaunch& recorded : std::exchange(recent_, {})) {
    writer_().add_launch(recorded.launch, recorded.provenance);
    writer_().add_outcome(recorded.launch, *recorded.outcome);
  }
}

}  // namespace ptxstep
