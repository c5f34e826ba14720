#include "investigate/shrink/trials.hpp"

#include <algorithm>

#include "replay/cut/data.hpp"
#include "replay/diff/compare_launches.hpp"
#include "replay/launch/suspicions.hpp"

namespace ptxstep::shrink {
namespace {

void limit_timeout(DeviceOptions& device, double seconds) {
  const double given = device.timeout_seconds.value_or(0);
  device.timeout_seconds = given > 0 ? std::min(given, seconds) : seconds;
}

}  // namespace

Trials::Trials(TrialRunner& runner, Goal goal, double budget_seconds, bool uses_short_timeout)
    : runner_(runner),
      goal_(std::move(goal)),
      has_short_timeout_(goal_.device),
      is_on_cpu_(!runner.is_gpu(goal_.device)),
      deadline_(std::chrono::steady_clock::now() + std::chrono::duration<double>(budget_seconds)) {
  if (uses_short_timeout && goal_.is_timeout()) {
    limit_timeout(has_short_timeout_, is_on_cpu_ ? 0.25 : 1);
  }
}

Trials::Seen Trials::observe(const Launch& launch, const DeviceOptions& device) {
  progress_.advance();
  std::vector<const Launch*> series{&launch};
  if (goal_.before) {
    series.insert(series.begin(), &*goal_.before);
  }
  if (goal_.after) {
    series.push_back(&*goal_.after);
  }
  for (const Launch* each : series) {
    runner_.device(device).look_ahead(*each);
  }
  Seen seen;
  Report ran;
  OverrunSuspicions suspicions;
  for (const Launch* each : series) {
    Outcome outcome = runner_.run(*each, device);
    ran.launches.push_back({.launch = ran.launches.size(), .findings = failures_of(outcome)});
    suspicions.add(outcome.footprints, ran);
    if (each == &launch) {
      seen.outcome = std::move(outcome);
    }
  }
  seen.findings = ran.findings();
  return seen;
}

bool Trials::meets_goal(const Launch& launch, const Seen& seen) const {
  if (goal_.finding) {
    return has_failure(seen.findings, *goal_.finding);
  }
  return !seen.outcome.fault &&
         read_addresses(launch, seen.outcome, goal_.addresses) == goal_.values;
}

DeviceOptions Trials::checking_device() const {
  DeviceOptions device = has_short_timeout_;
  device.name = "cpu";
  device.check = true;
  return device;
}

bool Trials::run_trial(const Launch& launch, bool minds_checkers) {
  try {
    const Seen seen = observe(launch, has_short_timeout_);
    if (!meets_goal(launch, seen)) {
      return false;
    }
    return !minds_checkers || !goal_.sites ||
           adds_nothing_to(*goal_.sites, has_short_timeout_.check
                                             ? seen.findings
                                             : observe(launch, checking_device()).findings);
  } catch (const UnsupportedError&) {
    // A kept block waits for a removed block, or a stand-in was used as a function's address.
    return false;
  }
}

std::optional<Reach> Trials::measure_reach(const Launch& launch) {
  const DeviceOptions& device = goal_.is_timeout() ? has_short_timeout_ : goal_.device;
  if (is_on_cpu_) {
    try {
      return measure_whole_reach(launch, device);
    } catch (const UnsupportedError&) {
      return std::nullopt;
    }
  }
  try {
    // A kernel that never ends reports nothing.
    return goal_.is_timeout()
               ? std::nullopt
               : std::optional(measure_reach_on_gpu(launch, runner_.device(device), goal_.finding));
  } catch (const Error&) {
    // Bisection needs neither the Sanitizer API nor NVRTC.
    return std::nullopt;
  }
}

bool Trials::is_cured(const Launch& launch) {
  try {
    const Seen seen = observe(launch, has_short_timeout_);
    return !seen.outcome.fault && goal_.finding &&
           std::ranges::count(seen.findings, goal_.finding->kind, &Finding::kind) == 0;
  } catch (const UnsupportedError&) {
    return false;
  }
}

std::optional<Outcome> Trials::confirm(const Launch& launch) {
  Seen seen = observe(launch, goal_.device);
  return meets_goal(launch, seen) ? std::optional(std::move(seen.outcome)) : std::nullopt;
}

bool Trials::take_as_baseline(const Launch& launch) {
  if (goal_.is_timeout()) {
    return true;
  }
  const Seen seen = observe(launch, has_short_timeout_);
  // The checkers are many times slower, so they are added only for a small launch.
  constexpr std::uint64_t max_checked_instructions = 20'000'000;
  const std::uint64_t instructions = seen.outcome.thread_instructions.value_or(0);
  if (is_on_cpu_ && !goal_.sites && instructions <= max_checked_instructions) {
    goal_.sites = sites_of(observe(launch, checking_device()).findings);
  }
  // On the CPU the timeout comes from the instruction count, so that a busy machine does not keep
  // more data than an idle one.
  constexpr double min_seconds = 5;
  constexpr double slowest_instructions_a_second = 5e6;
  const double seconds = is_on_cpu_
                             ? static_cast<double>(instructions) / slowest_instructions_a_second
                             : seen.outcome.milliseconds.value_or(0) / 100;
  limit_timeout(has_short_timeout_, min_seconds + seconds);
  return meets_goal(launch, seen);
}

}  // namespace ptxstep::shrink
