#include "investigate/sweep/runner.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/open_device.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep::sweep {
namespace {

// These limits are shorter than a replay's, since a hang repeats under some twenty settings.
constexpr double default_gpu_limit = 10;
constexpr double default_cpu_limit = 120;
/// A setting is assumed to be at most this many times slower than another.
constexpr double greatest_slowdown = 100;

class TooSlowError : public UnsupportedError {
 public:
  using UnsupportedError::UnsupportedError;
};

bool is_hang(const Outcome& outcome) {
  return outcome.fault && outcome.fault->kind == FindingKind::Hang;
}

/// Returns a key that is equal for two builds that the CPU runs in the same way.
std::string key_of_build(const Launch& launch) {
  const auto facts = ModuleFacts::of(launch.code);
  const bool never_fuses = facts->module().is_debug || forbids_contraction(*launch.code);
  return fmt::format("{} {}", to_string(facts->digest_of_kernel(launch.kernel)), never_fuses);
}

}  // namespace

bool leaves_result_undefined(const Finding& finding) {
  return finding.kind != FindingKind::Nan && finding.kind != FindingKind::Assert &&
         finding.kind != FindingKind::Trap && finding.kind != FindingKind::Hang;
}

Launch with_ptx(Launch launch, const std::string& ptx, Blob binary) {
  launch.code = std::make_shared<const Code>(Code{.name = launch.code->name,
                                                  .binary = std::move(binary),
                                                  .ptx = Blob::from_bytes(bytes_of(ptx))});
  return launch;
}

Runner::Runner(const RecordedLaunch& recorded, const DeviceInfo& recorded_on, DeviceOptions options,
               std::uint64_t repeat, Results& results, Table& table)
    : options_(std::move(options)), repeat_(repeat), results_(results), table_(table) {
  const std::optional<Outcome>& outcome = recorded.outcome;
  has_hung_ = !outcome || is_hang(*outcome);
  if (outcome && outcome->milliseconds) {
    (recorded_on.kind == "gpu" ? gpu_clock_ : cpu_clock_).fastest = *outcome->milliseconds / 1000;
  }
  const auto limit_for = [&](const Clock& clock, double minimum) {
    return options_.timeout_seconds.value_or(
        std::max(minimum, greatest_slowdown * clock.fastest.value_or(0)));
  };
  gpu_clock_.limit = limit_for(gpu_clock_, default_gpu_limit);
  cpu_clock_.limit = limit_for(cpu_clock_, has_hung_ ? default_gpu_limit : default_cpu_limit);
  options_.timeout_seconds = gpu_clock_.limit;
  if (auto device = open_device(options_); device->info().kind == "gpu") {
    gpu_ = std::move(device);
  }
  options_.name = "cpu";
  options_.timeout_seconds = cpu_clock_.limit;
}

Outcome Runner::run_timed(Device& device, const Launch& launch, Clock& clock) {
  const auto start = std::chrono::steady_clock::now();
  Outcome outcome = device.run(launch);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (outcome.milliseconds) {
    const double seconds = *outcome.milliseconds / 1000;
    clock.fastest = std::min(seconds, clock.fastest.value_or(seconds));
  }
  if (!is_hang(outcome)) {
    return outcome;
  }
  const bool ran_out_of_time = clock.limit > 0 && elapsed.count() >= clock.limit;
  const bool had_time_to_spare =
      clock.fastest && *clock.fastest * greatest_slowdown <= clock.limit && !device.runs_checkers();
  // Once any build has finished on the far faster GPU, a timeout on the CPU may be only slowness.
  const bool is_expected = has_hung_ && (&device == gpu_.get() || !gpu_clock_.fastest);
  if (ran_out_of_time && !is_expected && !had_time_to_spare) {
    throw TooSlowError("it did not end within {:g} s, and may only be slow; --timeout gives longer",
                       clock.limit);
  }
  has_hung_ = true;
  return outcome;
}

void Runner::run_on_gpu(const Launch& launch, Row& row) {
  gpu_->check(launch);
  for (std::uint64_t run = 0; run < repeat_ && !row.other_result; ++run) {
    const Outcome outcome = run_timed(*gpu_, launch, gpu_clock_);
    const std::size_t result = results_.add(outcome);
    (row.result.value_or(result) == result ? row.result : row.other_result) = result;
    // A hang costs the whole time limit, and a fault a new process, so only a new fault is
    // repeated.
    if (is_hang(outcome) || (outcome.fault && table_.rows.front().result == result)) {
      return;
    }
  }
}

std::size_t Runner::run_on_cpu(const Launch& launch, bool is_shuffled) {
  if (!cpu_too_slow_.empty()) {
    throw UnsupportedError(cpu_too_slow_);
  }
  DeviceOptions options = options_;
  options.seed = is_shuffled ? ++shuffles_ : 0;
  const std::string key = fmt::format("{} {}", key_of_build(launch), options.seed);
  if (const auto known = cpu_results_.find(key); known != cpu_results_.end()) {
    return known->second;
  }
  const bool is_first = cpu_results_.empty();
  try {
    // The result is compared with this machine's GPU as well as with the recording.
    Launch on_cpu = launch;
    if (gpu_ && !ptx::is_measured_architecture(gpu_->info().architecture)) {
      on_cpu.recorded_architecture = gpu_->info().architecture;
    }
    const Outcome outcome = run_timed(*open_device(options), on_cpu, cpu_clock_);
    if (is_first) {
      note_nondeterminism(outcome);
    }
    return cpu_results_[key] = results_.add(outcome);
  } catch (const TooSlowError& error) {
    cpu_too_slow_ = is_first ? error.what() : "";
    throw;
  }
}

void Runner::note_nondeterminism(const Outcome& outcome) {
  Nondeterminism& nondeterminism = table_.nondeterminism;
  nondeterminism.depends_on_atomics = outcome.depends_on_atomics;
  for (const std::string& name : outcome.approximate_instructions) {
    if (name.starts_with('%') || name == "malloc") {
      nondeterminism.machine_state.push_back(name);
    } else if (contains(name, "mma.")) {
      nondeterminism.approximate.push_back(name);
    }
  }
}

void Runner::run(const Setting& setting, const Builder& build) {
  progress_.advance();
  Row row{.setting = setting};
  try {
    row.launch = std::make_shared<const Launch>(build());
    if (setting.on_gpu) {
      run_on_gpu(*row.launch, row);
    } else {
      row.result = run_on_cpu(*row.launch, setting.is_shuffled);
    }
    table_.rows.push_back(std::move(row));
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    leave_out(setting, error.what(), true);
  }
}

void Runner::leave_out(const Setting& setting, std::string reason, bool has_failed) {
  table_.rows.push_back(
      {.setting = setting, .reason = std::move(reason), .has_failed = has_failed});
}

std::optional<Outcome> Runner::run_trial(const Launch& launch) {
  if (!cpu_too_slow_.empty()) {
    return std::nullopt;
  }
  progress_.advance();
  Outcome outcome = open_device(options_)->run(launch);
  return outcome.fault ? std::nullopt : std::optional(std::move(outcome));
}

std::vector<std::string> Runner::check(std::size_t row) {
  if (std::ranges::count(table_.checked, row, &CheckedBuild::row) != 0) {
    return {};
  }
  try {
    if (!cpu_too_slow_.empty()) {
      throw UnsupportedError(cpu_too_slow_);
    }
    const Launch& launch = *table_.rows.at(row).launch;
    const std::string key = key_of_build(launch);
    std::vector<std::string> caveats;
    if (!checked_.contains(key)) {
      DeviceOptions options = options_;
      options.check = true;
      const std::unique_ptr<Device> checker = open_device(options);
      checker->look_ahead(launch);
      Clock clock = cpu_clock_;
      const Outcome outcome = run_timed(*checker, launch, clock);
      const auto nan = std::ranges::find(outcome.findings, FindingKind::Nan, &Finding::kind);
      if (checked_.empty() && nan != outcome.findings.end()) {
        first_nan_ = *nan;
      }
      CheckedBuild& build = checked_[key];
      build.has_ended = !outcome.fault;
      std::ranges::copy_if(outcome.findings, std::back_inserter(build.undefined_behaviour),
                           leaves_result_undefined);
      caveats = outcome.caveats;
    }
    CheckedBuild& build = table_.checked.emplace_back(checked_.at(key));
    build.row = row;
    if (table_.undefined_behaviour.empty()) {
      table_.undefined_behaviour = build.undefined_behaviour;
      const Setting& setting = table_.rows[row].setting;
      for (Finding& finding : table_.undefined_behaviour) {
        finding.message +=
            setting.form == Form::Source ? fmt::format("; as {} builds it", setting.tool) : "";
      }
    }
    return caveats;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    table_.why_unchecked = error.what();
    return {};
  }
}

}  // namespace ptxstep::sweep
