#include "investigate/step/step.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/open_device.hpp"
#include "investigate/step/stepper.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view recording_name = "recording";

struct OpenDevice {
  OpenDevice(DeviceOptions given, const std::string& name) : options(std::move(given)) {
    options.name = name;
    device = open_device(options);
  }

  bool is_cpu() const { return device->info().kind == "cpu"; }

  Side run(std::string label, const Launch& launch, std::vector<std::string>& notes) const {
    Side side{.label = std::move(label),
              .launch = launch,
              .info = device->info(),
              .device = device,
              .options = options};
    side.launch.code = device->adapt(launch.code, notes);
    device->check(side.launch);
    side.outcome = device->run(side.launch);
    return side;
  }

  DeviceOptions options;
  std::shared_ptr<Device> device;
};

Side recorded_side(std::string label, const Snapshot& snapshot, const RecordedLaunch& recorded,
                   const DeviceOptions& options) {
  if (!recorded.outcome) {
    throw UnsupportedError(
        "there is no outcome to compare with: {} was cut short while the kernel ran",
        snapshot.name());
  }
  const auto& trace = recorded.outcome->trace;
  return {.label = std::move(label),
          .launch = recorded.launch,
          .outcome = *recorded.outcome,
          .info = snapshot.origin().device,
          .options = options,
          .is_repeatable = !trace || trace->is_repeatable};
}

bool needs_stepping(const LaunchReport& launch) {
  return launch.verdict == Verdict::Differs || launch.verdict == Verdict::Faulted;
}

class SnapshotStepper {
 public:
  SnapshotStepper(const Snapshot& snapshot, const StepOptions& options)
      : snapshot_(snapshot), options_(options), first_(options.device, options.device.name) {
    std::string against = to_lower(options.against.value_or("cpu"));
    // With no GPU, the CPU can only be compared with the recording.
    const bool chose_cpu_twice = options.against && to_lower(options.device.name) == "cpu";
    if (against == "cpu" && first_.is_cpu() && !chose_cpu_twice) {
      against = recording_name;
    }
    if (against != recording_name) {
      if (against != "cpu" && !against.starts_with("gpu")) {
        throw InputError("--against {}: expected cpu, gpu, gpu:N or recording", *options.against);
      }
      second_.emplace(options.device, against);
    }
    report_.device = first_.device->info();
  }

  Report run() {
    check_view_choices(options_.compare.views, snapshot_, options_.launches);
    const std::size_t end = options_.launches.end_within(snapshot_.size());
    const std::size_t first = checked_range(snapshot_, options_.launches).first;
    Progress progress("stepping", end - first, "launches");
    for (std::size_t number = first; number < end; ++number, progress.advance()) {
      const RecordedLaunch recorded = snapshot_.at(number);
      try {
        report_.launches.push_back(step_launch(number, recorded));
        kept_contents_.apply(report_.launches.back());
      } catch (const UnsupportedError& error) {
        report_.launches.push_back(begin_launch_report(number, recorded.launch));
        report_.launches.back().verdict = Verdict::NotChecked;
        report_.launches.back().problem = error.what();
      }
      if (!report_.launches.back().findings.empty()) {
        note_launches_left(end - number - 1);
        break;
      }
    }
    add_snapshot_caveats(report_, snapshot_, options_.launches);
    return std::move(report_);
  }

 private:
  static std::string label_of(const OpenDevice& device) {
    const std::string name = to_lower(device.options.name);
    return name == "auto" ? device.device->info().kind : name;
  }

  void note_launches_left(std::size_t count) {
    if (count != 0) {
      report_.notes.push_back(
          fmt::format("{} not looked at; --launch chooses others",
                      counted(count, "later launch was", "later launches were")));
    }
  }

  std::optional<Side> run_on_second(const Launch& launch) {
    try {
      return second_ ? std::optional(second_->run(label_of(*second_), launch, report_.notes))
                     : std::nullopt;
    } catch (const UnsupportedError& error) {
      const std::string note =
          fmt::format("where {} cannot run a launch, the recording is used instead: {}",
                      label_of(*second_), error.what());
      if (!std::exchange(has_noted_stand_in_, true)) {
        report_.notes.push_back(note);
      }
      return std::nullopt;
    }
  }

  /// Notes that the recording differs from both devices, which comparing them does not explain.
  static void doubt_recording(LaunchReport& launch, const Side& first) {
    const std::string doubt =
        "neither gives the recorded result, which `--against recording` looks into";
    if (first.is_repeatable && launch.verdict == Verdict::Explained) {
      launch.verdict = Verdict::NotChecked;
      launch.problem = doubt;
    } else {
      launch.notes.push_back(doubt);
    }
  }

  LaunchReport step_launch(std::size_t number, const RecordedLaunch& recorded) {
    Side first = first_.run(label_of(first_), recorded.launch, report_.notes);
    std::optional<Side> second = run_on_second(recorded.launch);
    if (second) {
      LaunchReport launch = step_sides(number, first, *second, options_, report_);
      if (!recorded.outcome || is_same_result(*recorded.outcome, first.outcome)) {
        return launch;
      }
      if (launch.verdict != Verdict::Same && launch.verdict != Verdict::WithinTolerance) {
        if (launch.findings.empty() && !is_same_result(*recorded.outcome, second->outcome)) {
          doubt_recording(launch, first);
        }
        return launch;
      }
    }
    Side recording = recorded_side("the recording", snapshot_, recorded, options_.device);
    LaunchReport launch = step_sides(number, recording, first, options_, report_);
    if (second && !launch.findings.empty()) {
      launch.notes.push_back(
          fmt::format("{} and {} agree with each other, but not with the recording", first.label,
                      second->label));
    }
    return launch;
  }

  const Snapshot& snapshot_;
  const StepOptions& options_;
  OpenDevice first_;
  std::optional<OpenDevice> second_;
  Report report_;
  KeptContentsLimit kept_contents_;
  bool has_noted_stand_in_ = false;
};

/// Reruns a side that has no stored trace. Returns nothing if it has one, or cannot be run.
std::optional<Side> run_again(const Side& side, const std::string& device_name,
                              const StepOptions& options, Report& report) {
  if (side.outcome.trace) {
    return std::nullopt;
  }
  const OpenDevice device(options.device, device_name);
  if (device.is_cpu() && !side.launch.code->has_ptx()) {
    return std::nullopt;
  }
  report.device = report.device.value_or(device.device->info());
  try {
    return device.run(side.label, side.launch, report.notes);
  } catch (const UnsupportedError& error) {
    report.notes.push_back(
        fmt::format("{} cannot be run again here: {}", side.label, error.what()));
    return std::nullopt;
  }
}

LaunchReport step_recordings(const LaunchReport& compared, Side a, Side b,
                             const StepOptions& options, Report& report) {
  const std::optional<Side> again_a = run_again(a, options.device.name, options, report);
  const std::optional<Side> again_b =
      run_again(b, options.against.value_or(options.device.name), options, report);
  // A difference in the code or inputs can be followed on any device where it changes the result.
  const bool any_run_will_do = !compared.prior.empty() && again_a && again_b &&
                               !is_same_result(again_a->outcome, again_b->outcome);
  bool shows_other_run = false;
  for (const auto& [side, again] : {std::pair(&a, &again_a), {&b, &again_b}}) {
    const bool is_reproduced = *again && is_same_result(side->outcome, (*again)->outcome);
    if (*again && !is_reproduced) {
      report.notes.push_back(fmt::format(
          "{} does not give the result that {} recorded{}", to_string((*again)->info), side->label,
          any_run_will_do
              ? ", and it is that run which is shown"
              : "; to keep its steps, run `replay --trace` on the machine that recorded it"));
    }
    if (is_reproduced || any_run_will_do) {
      *side = **again;
      shows_other_run = shows_other_run || !is_reproduced;
    }
  }
  LaunchReport launch = step_sides(compared.launch, a, b, options, report);
  launch.other_launch = compared.other_launch;
  // A clean rerun with a different result does not clear the recorded run.
  if (shows_other_run && launch.findings.empty()) {
    launch = compared;
    launch.notes.emplace_back(
        "when they are run again here, the two differ only in allowed ways, but that does not "
        "explain the recordings; run `replay --trace` on the machines that recorded them");
  }
  return launch;
}

}  // namespace

Report step_snapshot(const Snapshot& snapshot, const StepOptions& options) {
  return SnapshotStepper(snapshot, options).run();
}

Report step_snapshots(const Snapshot& a, const Snapshot& b, const StepOptions& options) {
  if (const std::string against = to_lower(options.against.value_or("cpu"));
      against != "cpu" && against != "auto" && !against.starts_with("gpu")) {
    throw InputError(
        "--against {}: with two snapshots it is the device that the second runs on: cpu, gpu or "
        "gpu:N",
        *options.against);
  }
  Report report = diff_snapshots(a, b, options.compare, options.launches);
  const Progress progress("stepping");
  for (LaunchReport& launch : report.launches) {
    if (!needs_stepping(launch)) {
      continue;
    }
    const RecordedLaunch in_a = a.at(launch.launch);
    const RecordedLaunch in_b = b.at(launch.other_launch.value_or(launch.launch));
    if (in_a.outcome && in_b.outcome) {
      launch =
          step_recordings(launch, recorded_side(report.side_a, a, in_a, options.device),
                          recorded_side(report.side_b, b, in_b, options.device), options, report);
    }
    if (!launch.findings.empty()) {
      break;
    }
  }
  return report;
}

}  // namespace ptxstep
