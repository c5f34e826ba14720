// Runs launches with the settings of one attempt, up to the first launch that fails.

#include <algorithm>
#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/launch/nan_detector.hpp"
#include "investigate/shrink/failure.hpp"
#include "replay/cut/data.hpp"
#include "replay/launch/suspicions.hpp"

namespace ptxstep::shrink {
namespace {

RangeSet first_differing_element(const Launch& launch, const LaunchReport& report,
                                 const Finding& difference) {
  for (const BufferReport& buffer : report.buffers) {
    const auto& first = buffer.comparison.first;
    Finding own;
    if (first) {
      locate_difference(own, buffer);
    }
    if (first && own.buffer == difference.buffer && array_of(own) == array_of(difference) &&
        own.index == difference.index) {
      const Buffer& holder = *launch.find_buffer(buffer.name);
      const std::uint64_t size = size_of(buffer.typed.view.type);
      const std::uint64_t begin = holder.address.value + first->index * size;
      return RangeSet(begin, begin + size) & addresses_of(holder);
    }
  }
  return {};
}

}  // namespace

std::optional<Failure> FailureFinder::judge(std::size_t number, const RecordedLaunch& recorded,
                                            const Attempt& attempt, Outcome outcome) {
  const Launch& launch = recorded.launch;
  Failure failure{.launch = number, .attempt = attempt, .outcome = std::move(outcome)};
  if (const std::vector<Finding> findings = failures_of(failure.outcome); !findings.empty()) {
    const auto preferred = std::ranges::find(findings, attempt.preferred, &Finding::kind);
    failure.finding = preferred != findings.end() ? *preferred : findings.front();
    return failure;
  }
  if (const auto nan = attempt.sought ? find_written_nan(launch, failure.outcome, *attempt.sought)
                                      : std::nullopt;
      nan && (!nan->is_inherited || attempt.preferred)) {
    failure.finding = nan->finding;
    failure.element = RangeSet(nan->element.begin, nan->element.end);
    return failure;
  }
  if (!attempt.compares || !recorded.outcome) {
    return std::nullopt;
  }
  const Report labels{.side_a = "the recording", .side_b = "the replay"};
  const LaunchReport report = compare_launches(
      number, {launch, recorded.outcome, snapshot_.origin().device, labels.side_a},
      {launch, failure.outcome, runner_.device(attempt.device).info(), labels.side_b, true},
      compare_);
  if (report.verdict != Verdict::Differs) {
    return std::nullopt;
  }
  failure.finding = report.findings.front();
  failure.element = first_differing_element(launch, report, failure.finding);
  return failure;
}

/// Returns the launch to start at. The checkers may need to run earlier launches to learn which
/// memory is still unwritten.
std::size_t FailureFinder::prepare_checkers(std::size_t first, std::size_t last,
                                            const Attempt& attempt) {
  runner_.restart_cpus();
  bool needs_history = false;
  for (std::size_t number = 0; number < snapshot_.size(); ++number) {
    const Launch launch = snapshot_.at(number).launch;
    runner_.device(attempt.device).look_ahead(launch);
    needs_history |= number >= first && number <= last && !launch.cut &&
                     std::ranges::any_of(launch.buffers, &Buffer::poisoned);
  }
  return needs_history && attempt.blocks.is_empty() ? 0 : first;
}

std::optional<Failure> FailureFinder::scan(std::size_t first, std::size_t last,
                                           const Attempt& attempt) {
  const std::size_t start = attempt.device.check ? prepare_checkers(first, last, attempt) : first;
  Progress progress("looking for the failure in", last + 1 - start, "launches");
  Report ran;
  OverrunSuspicions suspicions;
  std::set<DeviceAddress> unseen;
  for (std::size_t number = start; number <= last; ++number, progress.advance()) {
    RecordedLaunch recorded = snapshot_.at(number);
    Launch& launch = recorded.launch;
    for (Buffer& buffer : launch.buffers) {
      buffer.poisoned &= !unseen.contains(buffer.address);
    }
    Outcome outcome;
    try {
      // As in a replay, a failure that was not recorded may be due only to the snapshot's gaps.
      if (!launch.gaps.empty() && !(recorded.outcome && recorded.outcome->fault)) {
        throw UnsupportedError("the snapshot lacks {}", join(launch.gaps, ", "));
      }
      outcome = runner_.run(
          attempt.blocks.is_empty() ? launch : with_blocks(launch, attempt.blocks), attempt.device);
    } catch (const UnsupportedError& error) {
      problems_.emplace(number, error.what());
      for (const Buffer& buffer : launch.buffers) {
        unseen.insert(buffer.address);
      }
      continue;
    }
    if (number < first) {
      continue;
    }
    ran.launches.push_back(begin_launch_report(number, launch));
    suspicions.add(outcome.footprints, ran);
    if (!outcome.footprints.empty() && !attempt.preferred) {
      if (const std::vector<Finding> suspected = ran.findings(); !suspected.empty()) {
        const std::size_t guilty = suspected.front().launch.value_or(number);
        return Failure{.launch = guilty,
                       .finding = suspected.front(),
                       .attempt = attempt,
                       .victim = guilty == number ? std::nullopt : std::optional(number)};
      }
    }
    if (auto failure = judge(number, recorded, attempt, std::move(outcome))) {
      return failure;
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep::shrink
