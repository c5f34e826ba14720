#include "replay/cut/replaying.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "replay/cut/data.hpp"
#include "replay/cut/parameters.hpp"
#include "replay/cut/reach.hpp"
#include "replay/cut/sameness.hpp"
#include "replay/cut/trial_runner.hpp"

namespace ptxstep {
namespace {

constexpr double seconds_for_a_probe = 5;
constexpr std::array hostile_stand_ins{StandIn::Huge, StandIn::MinusOne};

void take_back(LaunchReport& report, std::string problem) {
  report = {.launch = report.launch,
            .kernel = report.kernel,
            .shape = report.shape,
            .verdict = Verdict::NotChecked,
            .problem = std::move(problem),
            .site = report.site};
}

/// Runs changed code on the CPU with other stand-ins, to see whether they matter.
class CutProbe {
 public:
  explicit CutProbe(const CutReplay& replay) : replay_(replay), cpu_(replay.device) {
    cpu_.name = "cpu";
    cpu_.blocks.clear();
    cpu_.timeout_seconds = std::min(seconds_for_a_probe, cut().timeout_seconds.value_or(1e9));
    const auto recorded = failures_of(replay.recorded.outcome.value_or(Outcome{}));
    minds_nans_ = std::ranges::count(recorded, FindingKind::Nan, &Finding::kind) != 0;
  }

  /// Returns the cut addresses that only the new code reads, if its result depends on them.
  RangeSet missed_data() {
    const Launch& launch = replay_.launch;
    RangeSet missed = measure_reach(launch, cpu_).read & cut().removed;
    if (!missed.is_empty()) {
      DeviceOptions brief = cpu_;
      const bool hung = replay_.recorded.outcome && replay_.recorded.outcome->fault &&
                        is_timeout(*replay_.recorded.outcome->fault);
      brief.timeout_seconds = hung ? 0.2 : seconds_for_a_probe;
      missed = missed - measure_reach(replay_.recorded.launch, brief).read;
    }
    if (missed.is_empty()) {
      return {};
    }
    const Outcome usual = runner_.run(launch, cpu_);
    const bool matters = std::ranges::any_of(hostile_stand_ins, [&](StandIn stand_in) {
      const Launch other = with_stand_ins(launch, missed, stand_in);
      return !ends_alike(launch, usual, other, runner_.run(other, cpu_));
    });
    return matters ? missed : RangeSet();
  }

  /// The name of a replaced parameter on which the new code's result depends.
  std::optional<std::string> missed_parameter() {
    const std::vector<ParameterField> replaced = parameters_to_probe(replay_.recorded.launch);
    if (replaced.empty()) {
      return std::nullopt;
    }
    const Launch& launch = replay_.launch;
    const Outcome usual = runner_.run(launch, cpu_);
    const auto matter = [&](std::span<const ParameterField> fields) {
      return std::ranges::any_of(std::array{0x00, 0x7F, 0xFF}, [&](int byte) {
        const Launch other = with_replaced_parameters(launch, fields, static_cast<std::byte>(byte));
        return !ends_alike(launch, usual, other, runner_.run(other, cpu_));
      });
    };
    std::span<const ParameterField> suspects = replaced;
    if (!matter(suspects)) {
      return std::nullopt;
    }
    while (suspects.size() > 1) {
      const auto half = suspects.first(suspects.size() / 2);
      suspects = matter(half) ? half : suspects.subspan(half.size());
    }
    return suspects.front().name;
  }

  /// Looks for a failure that the change has moved to a block that was cut. The failure counts as
  /// real only if it does not depend on the stand-in values.
  std::optional<Finding> failure_in_cut_blocks() {
    const Launch& launch = replay_.launch;
    const std::vector<Finding> findings = failures_of(runner_.run(with_blocks(launch, {}), cpu_));
    if (findings.empty() || findings.front().kind == FindingKind::Hang) {
      return std::nullopt;
    }
    const Launch suspect =
        with_blocks(launch, blocks_named_by(findings.front(), launch.shape.grid));
    const auto failures_under = [&](StandIn stand_in) {
      return failures_of(runner_.run(with_stand_ins(suspect, cut().removed, stand_in), cpu_));
    };
    // An assert or a trap that tests the input values may well reject every stand-in.
    const FindingKind kind = findings.front().kind;
    const bool may_test_values = kind == FindingKind::Assert || kind == FindingKind::Trap;
    const bool is_real = may_test_values
                             ? (measure_reach(suspect, cpu_).read & cut().removed).is_empty()
                             : has_failure(failures_under(StandIn::Counting), findings.front()) &&
                                   std::ranges::none_of(hostile_stand_ins, [&](StandIn stand_in) {
                                     return failures_under(stand_in).empty();
                                   });
    return is_real ? std::optional(findings.front()) : std::nullopt;
  }

 private:
  const Cut& cut() const { return *replay_.launch.cut; }

  /// Ignores NaNs unless the recording had one, since huge inputs overflow even in correct code.
  std::vector<Finding> telling_failures(const Outcome& outcome) const {
    std::vector<Finding> findings = failures_of(outcome);
    std::erase_if(findings, [&](const Finding& each) {
      return each.kind == FindingKind::Nan && !minds_nans_;
    });
    return findings;
  }

  bool ends_alike(const Launch& a, const Outcome& of_a, const Launch& b,
                  const Outcome& of_b) const {
    const RangeSet compared =
        cut().ignored.is_empty() ? RangeSet() : addresses_of(a) - cut().ignored;
    return std::ranges::equal(telling_failures(of_a), telling_failures(of_b), is_same_failure) &&
           read_addresses(a, of_a, compared) == read_addresses(b, of_b, compared);
  }

  const CutReplay& replay_;
  DeviceOptions cpu_;
  TrialRunner runner_;
  bool minds_nans_ = false;
};

void probe_new_code(const CutReplay& replay, LaunchReport& report) {
  try {
    CutProbe probe(replay);
    if (const RangeSet missed = probe.missed_data(); !missed.is_empty()) {
      take_back(report, fmt::format("what the changed code does depends on {}, which shrink cut; "
                                    "replay the whole snapshot",
                                    describe_addresses(replay.launch, missed, 3)));
    } else if (const std::optional<std::string> name = probe.missed_parameter()) {
      take_back(report, fmt::format("what the changed code does depends on the parameter {}, which "
                                    "shrink replaced; replay the whole snapshot",
                                    *name));
    } else if (report.findings.empty() && !replay.launch.cut->blocks.is_empty() &&
               replay.device.blocks.empty()) {
      if (std::optional<Finding> finding = probe.failure_in_cut_blocks()) {
        finding->message += "; in a block that shrink cut, whatever the cut data holds";
        report.notes.clear();
        report.add(std::move(*finding));
        report.verdict = Verdict::Faulted;
      }
    }
  } catch (const UnsupportedError&) {
    const std::string doubt =
        "the CPU cannot run the code, to see whether the change reads data that shrink cut; replay "
        "the whole snapshot";
    if (report.findings.empty()) {
      take_back(report, doubt);
    } else {
      report.notes.push_back(doubt);
    }
  }
}

/// The blocks that were cut ran on stand-ins, so what they did means nothing.
void allow_for_cut_blocks(const CutReplay& replay, LaunchReport& report) {
  const bool had_failed = replay.recorded.outcome && !failures_of(*replay.recorded.outcome).empty();
  const bool fails_anew =
      !failures_of(replay.outcome).empty() && (replay.has_new_code || !had_failed);
  const std::string note =
      "this GPU cannot use the kernel's PTX, so it also ran the blocks that shrink cut";
  if (fails_anew || report.verdict == Verdict::Differs) {
    take_back(report, note + ", which may be why the replay goes wrong");
  } else {
    report.notes.push_back(note);
  }
}

}  // namespace

DeviceOptions options_to_replay(const Snapshot& snapshot, DeviceOptions given) {
  const std::shared_ptr<const Cut> cut = snapshot.size() == 0 ? nullptr : snapshot.at(0).launch.cut;
  if (!cut) {
    return given;
  }
  if (is_among(to_lower(given.name), {"auto", "cpu"})) {
    given.check = given.check || cut->needs_checkers;
    given.seed = given.seed != 0 ? given.seed : cut->seed;
  }
  if (!given.timeout_seconds) {
    given.timeout_seconds = cut->timeout_seconds;
  }
  return given;
}

void allow_for_cut(const CutReplay& replay, LaunchReport& report) {
  if (replay.outcome.ran_cut_blocks) {
    allow_for_cut_blocks(replay, report);
  }
  if (replay.has_new_code && report.verdict != Verdict::NotChecked) {
    probe_new_code(replay, report);
  }
  if (!report.findings.empty() || report.verdict == Verdict::NotChecked) {
    return;
  }
  if (replay.launch.cut->needs_checkers && !replay.device.check &&
      report.verdict != Verdict::Fixed) {
    take_back(report, "the failure that shrink kept shows only under --check, on the CPU");
    return;
  }
  report.notes.push_back(fmt::format(
      "this covers only what shrink kept: {} and {} of data{}", describe_kept_blocks(replay.launch),
      format_size(program_data(replay.recorded.launch).size()),
      replay.has_new_code ? "; try the change on the whole snapshot too" : ""));
}

}  // namespace ptxstep
