#include "replay/run/replay.hpp"

#include <algorithm>
#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/launch/other_build.hpp"
#include "harness/open_device.hpp"
#include "replay/buffers/final_contents.hpp"
#include "replay/cut/replaying.hpp"
#include "replay/launch/partial.hpp"
#include "replay/launch/repeat.hpp"
#include "replay/launch/suspicions.hpp"
#include "replay/run/chain.hpp"
#include "replay/run/fix.hpp"
#include "replay/run/run_spec.hpp"
#include "replay/run/unlisted_variables.hpp"
#include "snapshot/format/writer.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep {
namespace {

void check_one_grid_suits(const Launch& first, const Launch& other) {
  if (other.cut) {
    throw InputError("--grid: launch {} was shrunk, and holds only what its own grid needs",
                     other.number);
  }
  if (other.kernel != first.kernel || other.shape.grid != first.shape.grid) {
    throw InputError(
        "--grid: launches {} and {} have different kernels or grids; choose one with --launch",
        first.number, other.number);
  }
}

class Replayer {
 public:
  Replayer(const Snapshot& snapshot, Device& device, const ReplayOptions& options)
      : snapshot_(snapshot),
        device_(device),
        options_(options),
        changer_(options.code, architecture_to_compile_for(device.info())),
        first_(checked_range(snapshot, options.launches).first),
        end_(options.launches.end_within(snapshot.size())),
        report_{.side_a = "the recording", .side_b = "the replay", .device = device.info()} {}

  Report run() {
    Progress progress("replaying", end_ - first_, "launches");
    check_view_choices(options_.compare.views, snapshot_, options_.launches);
    check_outputs();
    check_code_change();
    references_.observe(snapshot_, options_.launches);
    references_.await_replay();
    show_launches_to_checkers();
    for (std::size_t number = first_; number < end_; ++number) {
      RecordedLaunch recorded = snapshot_.at(number);
      chain_.follow(recorded.provenance.transfers);
      try {
        if (const std::optional<Launch> changed = changer_.apply(recorded.launch)) {
          unlisted_variables_.add_to(recorded.launch, *changed);
        }
        report_.launches.push_back(replay_launch(number, recorded));
        kept_contents_.apply(report_.launches.back());
        suspicions_.add(std::exchange(footprints_, {}), report_);
      } catch (const UnsupportedError& error) {
        report_.launches.push_back(pass_over(number, recorded, error.what()));
      }
      progress.advance();
    }
    // Compare first, because saving may overwrite a reference file.
    references_.compare_in(report_);
    finish_outputs();
    add_snapshot_caveats(report_, snapshot_, options_.launches);
    report_.device = device_.info();
    const std::string recorded_on = to_string(snapshot_.origin().device);
    if (recorded_on != to_string(device_.info()) && snapshot_.size() != 0) {
      report_.notes.insert(report_.notes.begin(), "recorded on " + recorded_on);
    }
    return std::move(report_);
  }

 private:
  void check_outputs() const {
    const OutputOptions& outputs = options_.outputs;
    if (outputs.snapshot) {
      check_is_another_folder(*outputs.snapshot, snapshot_);
      check_snapshot_destination(*outputs.snapshot, outputs.overwrite);
    }
    if (outputs.save_folder) {
      std::set<std::string> names;
      for (std::size_t number = first_; number < end_; ++number) {
        const Launch launch = snapshot_.at(number).launch;
        for (const Buffer& buffer : launch.buffers) {
          if (buffer.bounds != Bounds::Margin) {
            names.insert(buffer.name);
          }
        }
      }
      check_save_folder(*outputs.save_folder, names, outputs.overwrite);
    }
  }

  /// Builds the new code for every launch before any runs.
  void check_code_change() {
    if (options_.code.is_empty() || first_ == end_) {
      return;
    }
    changer_.prepare(snapshot_, first_, end_);
    std::uint64_t unchanged = 0;
    std::optional<Launch> first_changed;
    for (std::size_t number = first_; number < end_; ++number) {
      const Launch launch = snapshot_.at(number).launch;
      if (!changer_.apply(launch)) {
        ++unchanged;
      } else if (options_.code.grid) {
        check_one_grid_suits(first_changed ? *first_changed : first_changed.emplace(launch),
                             launch);
      }
    }
    if (unchanged == end_ - first_) {
      changer_.refuse(snapshot_.at(first_).launch);
    }
    std::ranges::copy(changer_.notes(), std::back_inserter(report_.notes));
    if (unchanged != 0) {
      report_.notes.push_back(
          fmt::format("{} kept the recorded code", counted(unchanged, "launch", "launches")));
    }
  }

  void show_launches_to_checkers() {
    for (std::size_t number = 0; number < snapshot_.size() && device_.runs_checkers(); ++number) {
      const RecordedLaunch recorded = snapshot_.at(number);
      device_.look_ahead(recorded.launch);
      if (number < first_) {
        note_unseen_writes(recorded.launch);
      }
    }
  }

  void note_unseen_writes(const Launch& launch) {
    for (const Buffer& buffer : launch.buffers) {
      may_have_been_written_.insert(buffer.address);
    }
  }

  void note_once(std::string_view note) {
    if (std::ranges::count(report_.notes, note) == 0) {
      report_.notes.emplace_back(note);
    }
  }

  void forget_what_is_unwritten(Launch& launch) {
    for (Buffer& buffer : launch.buffers) {
      if (buffer.poisoned && device_.runs_checkers() &&
          may_have_been_written_.contains(buffer.address)) {
        buffer.poisoned = false;
        note_once("earlier launches did not run here, so what they left unwritten is not known");
      }
    }
  }

  /// Opened at the first launch that runs, so that a replay that cannot start replaces nothing.
  SnapshotWriter* writer() {
    if (!writer_ && options_.outputs.snapshot) {
      writer_.emplace(*options_.outputs.snapshot,
                      Origin{"replay",
                             {snapshot_.folder()},
                             as_imitating(device_.info(), snapshot_.origin().device),
                             snapshot_.origin().toolkit},
                      options_.outputs.overwrite);
      report_.snapshot = *options_.outputs.snapshot;
    }
    return writer_ ? &*writer_ : nullptr;
  }

  LaunchReport replay_launch(std::size_t number, const RecordedLaunch& recorded) {
    const std::optional<Launch> changed = changer_.apply(recorded.launch);
    Launch launch = changed.value_or(recorded.launch);
    if (options_.chain) {
      chain_.feed(launch);
    }
    launch.code = device_.adapt(launch.code, report_.notes);
    forget_what_is_unwritten(launch);
    device_.check(launch);
    if (writer()) {
      writer()->add_launch(launch, recorded.provenance);
      awaits_outcome_ = true;
    }
    RepeatedOutcome ran = run_repeatedly(device_, launch, options_.repeat, options_.compare);
    device_.explain_fault(launch, ran.outcome);
    // The replay uses the program's pointers, so a recorded host fault applies to it too, though
    // the device cannot detect that fault.
    if (const auto fault = recorded.outcome ? host_fault_in(*recorded.outcome) : std::nullopt) {
      ran.outcome.findings.insert(ran.outcome.findings.begin(), *fault);
    }
    if (options_.annotate) {
      options_.annotate(recorded, launch, ran.outcome);
    }
    if (std::exchange(awaits_outcome_, false)) {
      writer()->add_outcome(launch, ran.outcome);
    }
    if (options_.chain) {
      chain_.advance(recorded, launch, ran.outcome);
    }
    if (options_.outputs.save_folder) {
      final_contents_.update(launch, ran.outcome, options_.compare.views);
      if (ran.outcome.fault) {
        report_.notes.push_back(fmt::format(
            "--save has nothing from launch {}, because a fault loses the device's memory",
            number));
      }
    }
    LaunchReport report =
        judge(number, references_.take_over(number, recorded, launch, ran.outcome), launch,
              ran.outcome, changed.has_value());
    // A failure that appears only in the replay may be caused by what the snapshot lacks.
    const bool recorded_a_fault = recorded.outcome && recorded.outcome->fault;
    if (!launch.gaps.empty() && !report.findings.empty() && !recorded_a_fault) {
      report = begin_launch_report(number, launch);
      report.verdict = Verdict::NotChecked;
      report.problem = "the replay differs, but the snapshot lacks " + join(launch.gaps, ", ");
    }
    if (!changed && device_.info().kind == "cpu") {
      allow_for_other_build(recorded, ran.outcome, report);
    }
    if (launch.cut) {
      allow_for_cut({recorded, launch, ran.outcome, options_.device, changed.has_value()}, report);
    }
    ran.describe_in(report, &recorded);
    footprints_ = ran.outcome.footprints;
    is_partial_ = ran.outcome.extent != Outcome::Extent::Whole;
    return report;
  }

  /// What is found in another build of the kernel holds only if that does what the recording did.
  void allow_for_other_build(const RecordedLaunch& recorded, const Outcome& replayed,
                             LaunchReport& report) {
    if (!recorded.outcome || host_fault_in(*recorded.outcome)) {
      return;
    }
    const auto [known, is_new] = other_builds_.try_emplace(recorded.launch.code);
    if (is_new) {
      known->second = target_of_other_build(recorded.launch);
    }
    const std::optional<std::string>& target = known->second;
    if (!target || target->starts_with(fmt::format("sm_{}", options_.device.model))) {
      return;
    }
    const std::optional<Finding>& fault = recorded.outcome->fault;
    const bool does_the_same =
        fault ? std::ranges::count(failures_of(replayed), fault->kind, &Finding::kind) != 0
              : !replayed.fault && replayed.changed == recorded.outcome->changed;
    if (report.findings.empty() || does_the_same) {
      if (device_.runs_checkers()) {
        report.notes.push_back(
            fmt::format("its only PTX is a build for {}, so that was checked, and not the machine "
                        "code that the GPU ran; --device gpu checks that",
                        *target));
      }
      return;
    }
    const Finding first = report.findings.front();
    report = begin_launch_report(report.launch, recorded.launch);
    report.verdict = Verdict::NotChecked;
    report.problem = fmt::format(
        "its only PTX is a build for {0}, which is not what the GPU ran, and gives another "
        "result ({1}: {2}); use --device gpu, give the source with --with, or use --model {0} "
        "to check that build",
        *target, to_string(first.kind), first.message);
  }

  LaunchReport compare_with(std::size_t number, const Launch& before,
                            const std::optional<Outcome>& expected, const Launch& launch,
                            const std::optional<Outcome>& replayed) const {
    return compare_launches(number, {before, expected, snapshot_.origin().device, report_.side_a},
                            {launch, replayed, device_.info(), report_.side_b, true},
                            options_.compare);
  }

  LaunchReport judge(std::size_t number, const RecordedLaunch& recorded, const Launch& launch,
                     const Outcome& replayed, bool has_new_code) {
    if (has_new_code) {
      if (auto report = judge_fix(number, recorded, launch, replayed, device_,
                                  changer_.doubts_about(recorded.launch))) {
        return std::move(*report);
      }
    }
    return replayed.extent == Outcome::Extent::Whole
               ? compare_with(number, recorded.launch, recorded.outcome, launch, replayed)
               : judge_chosen_blocks(number, recorded, launch, replayed, has_new_code);
  }

  LaunchReport judge_chosen_blocks(std::size_t number, const RecordedLaunch& recorded,
                                   const Launch& launch, const Outcome& replayed,
                                   bool has_new_code) {
    // The recording also holds the other blocks' faults and their contributions to shared results,
    // so it is comparable only if there are none.
    const auto has_own_share = [&](const Outcome& outcome) {
      return recorded.outcome && !recorded.outcome->fault &&
             outcome.extent != Outcome::Extent::SomeBlocksThatCommunicate;
    };
    if (!has_own_share(replayed) && (!has_new_code || !failures_of(replayed).empty())) {
      LaunchReport report = report_run(number, launch, {replayed});
      const std::string uncompared =
          "its outputs were not compared, since the recording is of all its blocks";
      // Unless the replay is looking for a fault, it has checked nothing without a comparison.
      if (report.findings.empty() && !device_.runs_checkers() && recorded.outcome &&
          !recorded.outcome->fault) {
        report.verdict = Verdict::NotChecked;
        report.problem = uncompared;
      } else {
        report.notes.assign(1, uncompared);
      }
      return report;
    }
    const Outcome control = has_new_code && !replayed.fault ? run_control(recorded) : replayed;
    return compare_with(
        number, recorded.launch,
        has_own_share(replayed) && has_own_share(control)
            ? expected_of_chosen_blocks(recorded.launch, *recorded.outcome, replayed, &control)
            : control,
        launch, replayed);
  }

  /// Runs the chosen blocks of the recorded code, on a fresh device without checkers.
  Outcome run_control(const RecordedLaunch& recorded) const {
    DeviceOptions plain = options_.device;
    plain.check = false;
    try {
      return open_device(plain)->run(recorded.launch);
    } catch (const UnsupportedError& error) {
      throw UnsupportedError(
          "the recorded code cannot run here, to show what the chosen blocks should write: {}",
          error.what());
    }
  }

  LaunchReport pass_over(std::size_t number, const RecordedLaunch& recorded,
                         const std::string& reason) {
    if (std::exchange(awaits_outcome_, false)) {
      writer()->withdraw_launch();
    }
    chain_.skip(recorded);
    note_unseen_writes(recorded.launch);
    ++passed_over_;
    LaunchReport report = begin_launch_report(number, recorded.launch);
    report.verdict = Verdict::NotChecked;
    report.problem = reason;
    if (device_.info().kind == "cpu" && !recorded.launch.code->has_ptx() && !options_.code.file) {
      note_once(
          "the CPU needs a kernel's PTX: give its source or PTX with --with FILE, or capture a "
          "build that embeds it, as nvcc -arch=sm_90 does");
      note_once("machine code needs a GPU, where it can be replayed and checked");
    }
    if (recorded.outcome && recorded.outcome->fault) {
      report.problem +=
          fmt::format("; it was recorded to fail ({})", to_string(recorded.outcome->fault->kind));
    }
    for (const std::string& gap : recorded.launch.gaps) {
      report.problem += "; the snapshot also lacks " + gap;
    }
    return report;
  }

  void finish_outputs() {
    if (writer_) {
      for (const std::string& note : snapshot_.notes()) {
        writer_->add_note(note);
      }
      for (const std::string& remark : snapshot_.remarks()) {
        writer_->add_remark(remark);
      }
      if (is_partial_) {
        writer_->add_note(some_blocks_note);
      }
      if (passed_over_ != 0) {
        writer_->add_note(fmt::format("{} could not be replayed, and left out",
                                      counted(passed_over_, "launch", "launches")));
      }
      writer_->finish();
    }
    if (options_.outputs.save_folder) {
      final_contents_.save(*options_.outputs.save_folder, options_.outputs.overwrite);
    }
  }

  const Snapshot& snapshot_;
  Device& device_;
  const ReplayOptions& options_;
  CodeChanger changer_;
  std::size_t first_;
  std::size_t end_;
  Report report_;
  KeptContentsLimit kept_contents_;
  Chain chain_;
  References references_ = options_.references;
  UnlistedVariables unlisted_variables_{snapshot_};
  FinalContents final_contents_;
  std::optional<SnapshotWriter> writer_;
  OverrunSuspicions suspicions_;
  std::vector<Footprint> footprints_;  ///< Of the launch that has just run.
  std::map<std::shared_ptr<const Code>, std::optional<std::string>> other_builds_;
  std::set<DeviceAddress> may_have_been_written_;
  bool is_partial_ = false;
  bool awaits_outcome_ = false;
  std::uint64_t passed_over_ = 0;
};

}  // namespace

Report replay_snapshot(const Snapshot& snapshot, Device& device, const ReplayOptions& options) {
  return Replayer(snapshot, device, options).run();
}

}  // namespace ptxstep
