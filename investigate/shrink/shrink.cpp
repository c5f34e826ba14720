#include "investigate/shrink/shrink.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "investigate/shrink/plan.hpp"
#include "investigate/shrink/redact_code.hpp"
#include "investigate/shrink/remains.hpp"
#include "replay/cut/replaying.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/format/packing.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep::shrink {
namespace {

std::uint64_t size_on_disk(const fs::path& snapshot) {
  if (!fs::is_directory(snapshot)) {
    return fs::file_size(snapshot);
  }
  std::uint64_t size = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(snapshot)) {
    size += file.is_regular_file() ? file.file_size() : 0;
  }
  return size;
}

std::vector<std::size_t> numbers_in(const Plan& plan) {
  std::vector<std::size_t> numbers;
  numbers.reserve(plan.launches.size());
  for (const auto& [number, launch] : plan.launches) {
    numbers.push_back(number);
  }
  return numbers;
}

void write_plan(const Plan& plan, const Snapshot& whole, bool redact, const fs::path& folder) {
  const Origin& was = whole.origin();
  // The command and its arguments still describe the recording. A remark says that it was shrunk.
  Origin origin{.command = was.command,
                .device = as_imitating(plan.device, was.device),
                .toolkit = was.toolkit};
  if (!redact) {
    origin.arguments = was.arguments;
  }
  SnapshotWriter writer(folder, origin, true);
  std::vector<std::string> numbers;
  for (const auto& [number, recorded] : plan.launches) {
    writer.add_launch(recorded.launch, recorded.provenance);
    writer.add_outcome(recorded.launch, recorded.outcome.value_or(Outcome{}));
    numbers.push_back(std::to_string(number));
  }
  writer.add_remark(fmt::format("shrunk{} from launch{} {} of {}, recorded on {}",
                                redact ? " and redacted" : "", numbers.size() == 1 ? "" : "es",
                                join(numbers, ", "), whole.size(), to_string(was.device)));
  for (const std::string& remark : plan.remarks) {
    writer.add_remark(remark);
  }
  writer.finish();
}

/// The CPU stops at the first bad access, which may be too slight for a GPU to notice.
bool fails_on_gpu_too(const Plan& plan, const Failure& failure, TrialRunner& runner,
                      DeviceOptions gpu) {
  gpu.timeout_seconds = failure.attempt.device.timeout_seconds;
  try {
    const Outcome outcome = runner.run(plan.launches.at(failure.launch).launch, gpu);
    return std::ranges::count(failures_of(outcome), failure.kind_on_gpu, &Finding::kind) != 0;
  } catch (const UnsupportedError&) {
    return true;
  }
}

/// Looks for the failure in the shrunk snapshot in the same way as in the original.
std::optional<Finding> failure_in(const Snapshot& shrunk, const Plan& plan, const Failure& failure,
                                  TrialRunner& runner, const CompareOptions& compare) {
  const auto place = static_cast<std::size_t>(
      std::distance(plan.launches.begin(), plan.launches.find(failure.launch)));
  Attempt attempt = failure.attempt;
  attempt.blocks = {};
  std::optional<Failure> again =
      FailureFinder(shrunk, runner, compare).scan(place, shrunk.size() - 1, attempt);
  const bool is_cut = shrunk.at(place).launch.cut != nullptr;
  const bool is_same =
      again && again->finding.kind == failure.finding.kind &&
      (!is_cut ||
       (failure.element.is_empty() ? is_same_failure(again->finding, failure.finding) ||
                                         has_failure(failures_of(again->outcome), failure.finding)
                                   : !(again->element & failure.element).is_empty()));
  if (!is_same) {
    return std::nullopt;
  }
  LaunchReport report = begin_launch_report(again->launch, shrunk.at(again->launch).launch);
  report.add(again->finding);
  return report.findings.front();
}

/// Returns the plans to try writing, starting with the plan that reveals least.
std::vector<Plan> candidates_for(const Plan& plan, const Failure& failure, TrialRunner& runner,
                                 const ShrinkOptions& options) {
  if (!options.reduce.redact) {
    return {plan};
  }
  // A GPU's result may be due to its machine code, whatever the PTX gives on the CPU.
  const bool is_evidence =
      failure.finding.kind == FindingKind::Difference && plan.device.kind == "gpu";
  if (is_evidence) {
    return {with_code_redacted(plan, Binaries::Keep)};
  }
  const Plan bare = with_code_redacted(plan, Binaries::Drop);
  if (runner.is_gpu(failure.attempt.device)) {
    return {bare, with_code_redacted(plan, Binaries::Keep)};
  }
  const bool is_for_gpu_too = failure.kind_on_gpu && options.device.name == "auto";
  return {!is_for_gpu_too || fails_on_gpu_too(bare, failure, runner, options.device)
              ? bare
              : with_code_redacted(plan, Binaries::Keep)};
}

}  // namespace

Report shrink_snapshot(const Snapshot& snapshot, ShrinkOptions options) {
  check_is_another_folder(options.destination, snapshot);
  const bool is_packed = to_lower(options.destination.extension().string()) == ".zip";
  (is_packed ? check_packed_destination : check_snapshot_destination)(options.destination,
                                                                      options.overwrite);
  check_view_choices(options.compare.views, snapshot, checked_range(snapshot, options.launches));
  DeviceOptions& device = options.device;
  device = options_to_replay(snapshot, device);
  device.name = to_lower(device.name);
  TrialRunner runner(options.open, options.repeat);
  if (device.name == "auto" && !runner.is_gpu(device)) {
    device.name = "cpu";
  }

  FailureFinder finder(snapshot, runner, options.compare);
  Failure failure = finder.find(options.launches, device);
  Plan plan = plan_snapshot(snapshot, failure, runner, options);
  if (failure.kind_on_gpu && device.name == "auto" && !runner.is_gpu(failure.attempt.device) &&
      !fails_on_gpu_too(plan, failure, runner, device)) {
    Attempt on_gpu{.device = device, .preferred = failure.kind_on_gpu};
    on_gpu.device.timeout_seconds = failure.attempt.device.timeout_seconds;
    if (std::optional<Failure> there = finder.scan(failure.launch, failure.launch, on_gpu)) {
      failure = std::move(*there);
      plan = plan_snapshot(snapshot, failure, runner, options);
    }
  }

  // The destination is written only after the new snapshot has reproduced the failure.
  const TemporaryFolder scratch;
  std::optional<Finding> finding;
  for (const Plan& candidate : candidates_for(plan, failure, runner, options)) {
    plan = candidate;
    write_plan(plan, snapshot, options.reduce.redact, scratch / "shrunk");
    finding = failure_in(Snapshot(scratch / "shrunk"), plan, failure, runner, options.compare);
    if (finding) {
      break;
    }
  }
  if (const LaunchOrder order = snapshot.at(failure.launch).launch.order;
      !finding && failure.finding.kind == FindingKind::Race &&
      (order.primary || !order.overlaps.empty())) {
    throw UnsupportedError(
        "launch {} races only with another launch, and shrink cannot cut such a pair; "
        "`replay --launch N-M -o SNAP` keeps a range of launches",
        failure.launch);
  }
  if (!finding) {
    throw InputError(
        "launch {} fails ({}), but did not do so again once it was written, so nothing was kept; "
        "if it depends on timing, try --repeat N",
        failure.launch, to_string(failure.finding.kind));
  }
  const Snapshot shrunk(scratch / "shrunk");
  Report report{.device = runner.device(failure.attempt.device).info(),
                .launches = {{.launch = finding->launch.value_or(0),
                              .kernel = finding->kernel,
                              .findings = {*finding}}},
                .notes = plan.remarks,
                .snapshot = options.destination,
                .shrunk = ShrunkSnapshot{.needs_checkers = failure.attempt.device.check,
                                         .is_redacted = options.reduce.redact,
                                         .kept_launches = numbers_in(plan),
                                         .launches_before = snapshot.size(),
                                         .bytes_before = size_on_disk(snapshot.folder()),
                                         .bytes = size_on_disk(shrunk.folder()),
                                         .runs = runner.runs()}};
  std::ranges::copy(plan.notes, std::back_inserter(report.notes));
  if (report.device->kind == "gpu" && failure.element.is_empty() && !failure.finding.address &&
      !failure.finding.line) {
    report.notes.emplace_back("a GPU reports only the kind of a fault, so only that was compared");
  }
  if (is_packed) {
    report.shrunk->bytes = pack_snapshot(shrunk, options.destination, options.overwrite);
  } else {
    copy_snapshot(shrunk, options.destination, options.overwrite);
  }
  report.shrunk->remains = list_remains(Snapshot(options.destination));
  return report;
}

}  // namespace ptxstep::shrink
