// Chooses the failure to keep, and the ways of running a launch that may reproduce it.

#include "investigate/shrink/failure.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "replay/diff/diff.hpp"

namespace ptxstep::shrink {
namespace {

/// A launch that is known to hang gets this timeout, not the minutes that a replay allows.
constexpr double seconds_for_a_known_hang = 10;
constexpr double seconds_for_a_second_opinion = 10;
constexpr double seconds_before_using_the_gpu = 60;
constexpr std::uint64_t max_seeds_tried = 8;

DeviceOptions cpu_options(DeviceOptions device, bool check) {
  device.name = "cpu";
  device.check = check;
  return device;
}

bool allows_cpu(const DeviceOptions& device) { return is_among(device.name, {"auto", "cpu"}); }

}  // namespace

/// Lists the ways to try to reproduce a known failure, the cheapest and most informative first.
std::vector<Attempt> FailureFinder::attempts_for(const Launch& launch, const Outcome& known,
                                                 const DeviceOptions& device) {
  const Finding wanted = failures_of(known).front();
  const auto within = [&](double seconds) {
    DeviceOptions limited = device;
    limited.timeout_seconds = device.timeout_seconds.value_or(seconds);
    return limited;
  };
  const bool is_hang = wanted.kind == FindingKind::Hang;
  const DeviceOptions usual = is_hang ? within(seconds_for_a_known_hang) : device;
  const bool uses_cpu = allows_cpu(device) && launch.code->has_ptx();
  const bool uses_gpu = device.name != "cpu" && runner_.is_gpu(usual);
  std::vector<Attempt> attempts;
  if (uses_cpu) {
    const DeviceOptions cpu = uses_gpu && !is_hang ? within(seconds_before_using_the_gpu) : usual;
    const bool checks = device.check || wanted.kind == FindingKind::Nan ||
                        (!known.findings.empty() && wanted.ptx_line);
    const RangeSet named = blocks_named_by(wanted, launch.shape.grid);
    if (wanted.ptx_line && !named.is_empty() && wanted.kind != FindingKind::Uninitialized &&
        !launch.cut && !launch.shape.cooperative) {
      attempts.push_back({.device = cpu_options(cpu, checks), .blocks = named});
    }
    attempts.push_back({.device = cpu_options(cpu, checks)});
    attempts.push_back({.device = cpu_options(cpu, !checks)});
  }
  if (!uses_cpu || uses_gpu) {
    attempts.push_back({.device = usual});
    attempts.back().device.check |= !known.fault && wanted.pc.has_value();
  }
  for (std::uint64_t seed = 1; uses_cpu && device.seed == 0 && seed <= max_seeds_tried; ++seed) {
    attempts.push_back({.device = cpu_options(within(seconds_for_a_second_opinion), true)});
    attempts.back().device.seed = seed;
  }
  for (Attempt& attempt : attempts) {
    attempt.preferred = wanted.kind;
    if (wanted.kind == FindingKind::Nan) {
      attempt.sought = value_found_by(wanted);
    }
  }
  return attempts;
}

/// Whether a timeout means only that the CPU is too slow for the whole grid, and no block hangs. If
/// so, records that as a problem. A timeout that the user set always counts as a hang.
bool FailureFinder::is_only_slow(const Failure& failure, const DeviceOptions& device) {
  if (!is_timeout(failure.finding) || !failure.finding.block || device.timeout_seconds) {
    return false;
  }
  const Launch launch = snapshot_.at(failure.launch).launch;
  Attempt alone = failure.attempt;
  alone.blocks = blocks_named_by(failure.finding, launch.shape.grid);
  const bool should_end =
      failure.attempt.preferred.value_or(FindingKind::Hang) != FindingKind::Hang;
  if (!should_end &&
      (launch.shape.grid.volume() == 1 || scan(failure.launch, failure.launch, alone))) {
    return false;
  }
  problems_[failure.launch] = "the CPU ran out of time; --timeout allows it longer";
  return true;
}

std::optional<Failure> FailureFinder::reproduce(std::size_t number, const Outcome& known,
                                                const DeviceOptions& device) {
  const std::vector<Finding> wanted = failures_of(known);
  std::optional<Failure> other;
  bool cpu_is_too_slow = false;
  for (const Attempt& attempt : attempts_for(snapshot_.at(number).launch, known, device)) {
    if (attempt.device.name == "cpu" && cpu_is_too_slow) {
      continue;
    }
    std::optional<Failure> failure = scan(number, number, attempt);
    if (!failure) {
      continue;
    }
    if (!attempt.blocks.is_empty()) {
      if (is_same_failure(failure->finding, wanted.front()) &&
          adds_nothing_to(sites_of(wanted), failures_of(failure->outcome))) {
        return failure;
      }
    } else if (is_only_slow(*failure, device)) {
      cpu_is_too_slow = true;
    } else if (failure->finding.kind == wanted.front().kind) {
      return failure;
    } else if (!other && failure->outcome.fault && !is_timeout(failure->finding)) {
      // A hang or a trap on a GPU may show on the CPU as a deadlock or an overrun.
      other = std::move(failure);
    }
  }
  return other;
}

Failure FailureFinder::find_recorded(std::size_t number, const DeviceOptions& device) {
  const Outcome recorded = snapshot_.at(number).outcome.value_or(Outcome{});
  std::optional<Failure> failure = reproduce(number, recorded, device);
  if (!failure) {
    throw InputError(
        "{}: launch {} was recorded with a failure ({}), but that does not happen again here{}; "
        "nothing was written",
        snapshot_.name(), number, to_string(failures_of(recorded).front().kind),
        problems_.empty() ? "; if it depends on timing, try --repeat N or --seed N"
                          : problems_text());
  }
  if (snapshot_.origin().device.kind == "gpu" && recorded.fault) {
    failure->kind_on_gpu = recorded.fault->kind;
  }
  return std::move(*failure);
}

/// Looks for a failure's cause on the CPU, which can locate a GPU's fault. A race or a read of
/// unwritten data also shows on every run, whereas the difference that it causes may not.
std::optional<Failure> FailureFinder::explain_on_cpu(const Failure& failure,
                                                     const DeviceOptions& device) {
  std::optional<Failure> cause;
  if (failure.finding.kind == FindingKind::Difference) {
    DeviceOptions checking = cpu_options(device, true);
    checking.timeout_seconds = device.timeout_seconds.value_or(seconds_for_a_second_opinion);
    cause = scan(failure.launch, failure.launch, {.device = checking});
    const bool explains = cause && (cause->finding.kind == FindingKind::Race ||
                                    cause->finding.kind == FindingKind::Uninitialized);
    return explains ? cause : std::nullopt;
  }
  if (runner_.is_gpu(device)) {
    cause = reproduce(failure.launch, failure.outcome, device);
  }
  if (cause) {
    cause->kind_on_gpu = failure.finding.kind;
  }
  return cause;
}

std::optional<Failure> FailureFinder::find_unrecorded(std::size_t first, std::size_t last,
                                                      const DeviceOptions& device) {
  if (std::optional<Failure> failure = scan(first, last, {.device = device, .compares = true})) {
    const bool may_use_cpu =
        allows_cpu(device) && snapshot_.at(failure->launch).launch.code->has_ptx();
    std::optional<Failure> cause = may_use_cpu ? explain_on_cpu(*failure, device) : std::nullopt;
    return cause ? cause : failure;
  }
  const auto not_replayed = problems_;
  if (allows_cpu(device)) {
    if (auto failure = scan(first, last, {.device = cpu_options(device, true)})) {
      return failure;
    }
  }
  // For launches that the checkers cannot run, look for a NaN in the outputs instead.
  const auto not_checked = std::exchange(problems_, not_replayed);
  for (std::size_t number = first; number <= last; ++number) {
    if (!not_replayed.contains(number) && (!allows_cpu(device) || not_checked.contains(number))) {
      if (auto failure = scan(number, number, {.device = device, .sought = NonFinite::Nan})) {
        return failure;
      }
    }
  }
  problems_ = not_checked;
  return std::nullopt;
}

std::string FailureFinder::problems_text() const {
  if (problems_.empty()) {
    return {};
  }
  const auto& [number, problem] = *problems_.begin();
  return fmt::format("; launch {}{} could not be checked: {}", number,
                     problems_.size() == 1 ? "" : fmt::format(" and {} more", problems_.size() - 1),
                     problem);
}

Failure FailureFinder::find(LaunchRange launches, const DeviceOptions& device) {
  const std::string name = snapshot_.name();
  const std::size_t first = checked_range(snapshot_, launches).first;
  const std::size_t end = launches.end_within(snapshot_.size());
  if (first == end) {
    throw InputError("{}: it holds no launches", name);
  }
  std::size_t recorded = first;
  while (recorded < end &&
         failures_of(snapshot_.at(recorded).outcome.value_or(Outcome{})).empty()) {
    ++recorded;
  }
  if (const auto fault =
          recorded < end ? host_fault_in(*snapshot_.at(recorded).outcome) : std::nullopt) {
    throw InputError(
        "{}: the fault of launch {} lies in the host program, so no replay shows it: {}; nothing "
        "was written",
        name, recorded, fault->message);
  }
  std::optional<Failure> failure;
  if (device.check) {
    failure = scan(first, std::min(recorded, end - 1), {.device = device});
  }
  if (failure && is_only_slow(*failure, device)) {
    failure.reset();
  }
  if (!failure && recorded < end) {
    failure = find_recorded(recorded, device);
  }
  if (!failure) {
    DeviceOptions plain = device;
    plain.check = false;
    failure = find_unrecorded(first, end - 1, plain);
    if (failure && is_only_slow(*failure, device)) {
      failure.reset();
    }
  }
  if (!failure) {
    throw InputError("{}: {}{}: none was recorded, and {} on {} shows one{}; nothing was written",
                     name,
                     problems_.empty() ? "there is no failure to keep" : "no failure was found",
                     launches.is_everything() ? "" : " in the chosen launches",
                     allows_cpu(device) ? "neither the checkers nor a replay" : "no replay",
                     to_string(runner_.device(device).info()), problems_text());
  }
  return std::move(*failure);
}

}  // namespace ptxstep::shrink
