#include "investigate/sweep/sweep.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "harness/gpu/block_guard.hpp"
#include "investigate/sweep/launch_choice.hpp"
#include "investigate/sweep/rounding.hpp"
#include "investigate/sweep/settings.hpp"
#include "investigate/sweep/verdict.hpp"
#include "ptx/container/cubin.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"
#include "ptx/syntax/parser.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/model/failures.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::sweep {
namespace {

/// Clears `poisoned` on buffers that an earlier launch changed, which may now be initialized.
void forget_poison(Launch& launch, const Snapshot& snapshot, std::uint64_t number,
                   std::vector<std::string>& notes) {
  const auto is_poisoned = [&] { return std::ranges::any_of(launch.buffers, &Buffer::poisoned); };
  bool any_forgotten = false;
  for (std::uint64_t earlier = 0; earlier < number && is_poisoned(); ++earlier) {
    const RecordedLaunch recorded = snapshot.at(earlier);
    for (std::size_t i = 0; i < recorded.launch.buffers.size(); ++i) {
      const auto same =
          std::ranges::find(launch.buffers, recorded.launch.buffers[i].address, &Buffer::address);
      if (same != launch.buffers.end() && recorded.outcome &&
          recorded.outcome->changed.contains(i)) {
        any_forgotten = std::exchange(same->poisoned, false) || any_forgotten;
      }
    }
  }
  if (any_forgotten) {
    notes.emplace_back("the checkers do not know what earlier launches left unwritten");
  }
}

/// Returns the architecture of the cubin that `gpu` would load, or 0 if it would compile the PTX.
int machine_code_architecture(const Code& code, int gpu) {
  const Bytes image = code.binary.read_all();
  if (ptx::image_kind(image) == ptx::ImageKind::Cubin) {
    return ptx::cubin_architecture(image);
  }
  int best = 0;
  if (ptx::image_kind(image) == ptx::ImageKind::Fatbin) {
    for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
      if (entry.kind == ptx::ImageKind::Cubin && entry.architecture / 10 == gpu / 10 &&
          entry.architecture <= gpu) {
        best = std::max(best, entry.architecture);
      }
    }
  }
  return best;
}

/// Describes any mismatch between the architectures of the cubin and the PTX. A library often holds
/// a cubin for each GPU, and PTX built from a different path through its source.
std::string mismatch_with_ptx(const Code& code, int gpu) {
  const auto header = ptx::read_header(code.ptx_text());
  const int built_for = header && gpu != 0 ? machine_code_architecture(code, gpu) : 0;
  if (built_for == 0 || built_for == header->architecture()) {
    return {};
  }
  return fmt::format("the machine code is for sm_{} and the PTX for sm_{}", built_for,
                     header->architecture());
}

void add_recording(const RecordedLaunch& recorded, const DeviceInfo& device, Runner& runner,
                   Results& results, Table& table) {
  const Setting setting{.form = Form::Recording, .on_gpu = device.kind == "gpu"};
  if (recorded.outcome) {
    table.rows.push_back({.setting = setting, .result = results.add(*recorded.outcome)});
  } else {
    runner.leave_out(setting, "it was cut short while the kernel ran", true);
  }
}

void note_what_the_gpus_add(const Launch& launch, const DeviceInfo& recorded_on, const Device* gpu,
                            Table& table) {
  const int architecture = (gpu != nullptr ? gpu->info() : recorded_on).architecture;
  table.recorded_elsewhere =
      gpu != nullptr && recorded_on.kind == "gpu" && gpu->info().name != recorded_on.name;
  table.has_foreign_binary = launch.code->has_binary() && !launch.code->source;
  table.ptx_mismatch = mismatch_with_ptx(*launch.code, architecture);
}

/// The checkers try one order of threads, and know nothing of the program, so the recording may
/// hold a finding that they do not make.
void add_recorded_findings(const Outcome& recorded, std::optional<Finding> nan,
                           const Results& results, Table& table) {
  table.host_fault = host_fault_in(recorded);
  if (table.undefined_behaviour.empty()) {
    std::ranges::copy_if(recorded.findings, std::back_inserter(table.undefined_behaviour),
                         [](const Finding& finding) {
                           return finding.ptx_line && leaves_result_undefined(finding);
                         });
  }
  const Row* maker =
      table.first([](const Setting& each) { return each.form == Form::Ptx && !each.on_gpu; });
  if (const auto found = std::ranges::find(recorded.findings, FindingKind::Nan, &Finding::kind);
      !nan && found != recorded.findings.end()) {
    nan = *found;
    maker = &table.rows.front();
  }
  const auto makes_it = [&](const Row* row) {
    return row->result == maker->result || results.writes(value_found_by(*nan), *row->result);
  };
  if (nan && maker != nullptr &&
      std::ranges::all_of(table.all([](const Setting& each) { return !each.is_ruled_out; }),
                          makes_it)) {
    table.lasting_nan = nan;
  }
}

/// Returns the findings about the kernel itself, which no comparison of two rows shows.
std::vector<Finding> findings_in_kernel(const Table& table, const Diagnosis& verdict) {
  if (table.host_fault) {
    return {*table.host_fault};
  }
  if (!table.lacks.empty()) {
    return {};
  }
  std::vector<Finding> findings = table.undefined_behaviour;
  if (findings.empty() && table.lasting_nan) {
    findings.push_back(*table.lasting_nan);
  }
  for (Finding& finding : findings) {
    finding.cause = verdict.stage == Stage::FrontEnd ? to_string(verdict.stage) : "";
  }
  return findings;
}

std::string group_name(std::size_t place) {
  constexpr std::size_t letters = 26;
  const std::string last(1, static_cast<char>('A' + place % letters));
  return place < letters ? last : group_name(place / letters - 1) + last;
}

std::vector<SweepGroup> group_rows(const Table& table, Results& results) {
  std::vector<SweepGroup> groups;
  std::map<std::size_t, std::size_t> places;
  std::optional<std::size_t> reference;
  for (std::size_t row = 0; row < table.rows.size(); ++row) {
    const std::optional<std::size_t> result = table.rows[row].result;
    if (!result || table.rows[row].other_result) {
      continue;
    }
    if (places.try_emplace(*result, groups.size()).second) {
      SweepGroup group{.name = group_name(groups.size()),
                       .is_recorded = table.rows[row].setting.form == Form::Recording,
                       .fault = table.faults[*result]};
      if (!group.fault && reference) {
        group.compared_with = groups[places[*reference]].name;
        group.differences = results.differences(*reference, *result);
        const auto printed =
            results.printed_difference(*reference, *result, group.compared_with, group.name);
        group.printed_difference = printed ? printed->message : "";
      } else if (!group.fault) {
        reference = result;
      }
      groups.push_back(std::move(group));
    }
    groups[places[*result]].rows.push_back(row);
  }
  return groups;
}

std::vector<Finding> findings_for(const Diagnosis& diagnosis, const Table& table,
                                  Results& results) {
  if (!diagnosis.odd_row || !diagnosis.plain_row) {
    return {};
  }
  const Row& odd = table.rows[*diagnosis.odd_row];
  const Row& plain = table.rows[*diagnosis.plain_row];
  const std::size_t a = plain.result.value();
  const std::size_t b = odd.other_result.value_or(odd.result.value());
  std::vector<Finding> findings;
  if (table.faults[a] || table.faults[b]) {
    Finding& fault = findings.emplace_back(table.faults[table.faults[b] ? b : a].value());
    fault.message += a == b ? "" : "; in " + (table.faults[b] ? odd : plain).setting.name();
  }
  const std::string odd_name = &odd == &plain ? "its next run" : odd.setting.name();
  for (const BufferReport& buffer : results.differences(a, b)) {
    findings.push_back({.message = describe_difference(buffer, plain.setting.name(), odd_name)});
    locate_difference(findings.back(), buffer);
  }
  if (auto printed = results.printed_difference(a, b, plain.setting.name(), odd_name)) {
    findings.push_back(std::move(*printed));
  }
  for (Finding& finding : findings) {
    finding.cause = to_string(diagnosis.stage);
  }
  return findings;
}

std::vector<std::string> problems_in(const Table& table) {
  std::vector<std::string> reasons;
  for (const Row& row : table.rows) {
    if (row.has_failed && std::ranges::count(reasons, row.reason) == 0) {
      reasons.push_back(row.reason);
    }
  }
  std::vector<std::string> problems;
  for (const std::string& reason : reasons) {
    std::vector<const Row*> rows;
    for (const Row& row : table.rows) {
      if (row.has_failed && row.reason == reason) {
        rows.push_back(&row);
      }
    }
    problems.push_back(fmt::format("{}: {}", name_rows(rows), reason));
  }
  if (!table.why_unchecked.empty() && std::ranges::count(reasons, table.why_unchecked) == 0) {
    problems.push_back("the checkers: " + table.why_unchecked);
  }
  if (!table.lacks.empty()) {
    problems.push_back("the snapshot lacks " + join(table.lacks, ", "));
  }
  return problems;
}

SweepRow reported_row(const Row& row) {
  constexpr EnumNames<Form, 4> form_names{{"recording", "binary", "ptx", "source"}};
  const Setting& setting = row.setting;
  return {.name = setting.name(),
          .family = setting.family(),
          .variant = setting.variant,
          .tool = setting.tool,
          .from = std::string(form_names.name(setting.form)),
          .on_gpu = setting.on_gpu,
          .has_run = row.result.has_value(),
          .varies = row.other_result.has_value(),
          .reason = row.reason};
}

SweepCause reported_cause(const Diagnosis& diagnosis) {
  return {.stage = std::string(to_string(diagnosis.stage)),
          .headline = std::string(headline(diagnosis)),
          .message = diagnosis.message,
          .suspect =
              std::string(diagnosis.stage == Stage::FrontEnd ? to_string(diagnosis.suspect) : "")};
}

SweepFollowUp follow_up_for(const Diagnosis& verdict, const Table& table) {
  using enum SweepFollowUp::Kind;
  if (verdict.stage == Stage::HostFault || (verdict.stage == Stage::FrontEnd && !verdict.odd_row)) {
    return {};
  }
  if (verdict.stage < Stage::Noise) {
    return {Check};
  }
  if (verdict.stage == Stage::Noise) {
    return {verdict.gap == Gap::Rounding ? Tolerate : Step};
  }
  // An effect of another build cannot be seen in the recorded code, so suggest rebuilding.
  if (verdict.odd_row && !table.rows[*verdict.odd_row].setting.option.empty()) {
    return {Rebuild, table.rows[*verdict.odd_row].setting.option};
  }
  return {verdict.stage > Stage::Unknown ? Step : StepPastAllowed};
}

/// Fills in a report that has its one launch.
void conclude(const Table& table, Results& results, Report& report) {
  SweepTable& sweep = *report.sweep;
  LaunchReport& launch = report.launches.front();
  std::ranges::transform(table.rows, std::back_inserter(sweep.rows), reported_row);
  sweep.groups = group_rows(table, results);
  const std::vector<Diagnosis> diagnoses = diagnose_sweep(table);
  const Diagnosis& verdict = diagnoses.front();
  std::ranges::transform(diagnoses, std::back_inserter(sweep.causes), reported_cause);
  sweep.follow_up = follow_up_for(verdict, table);

  for (Finding& finding : findings_in_kernel(table, verdict)) {
    launch.add(std::move(finding));
  }
  for (const Diagnosis& diagnosis : diagnoses) {
    for (Finding& finding : findings_for(diagnosis, table, results)) {
      launch.add(std::move(finding));
    }
  }
  report.problems = problems_in(table);
  if (launch.findings.empty() && report.problems.empty() && verdict.stage != Stage::None) {
    report.problems.push_back(verdict.message);
  }
}

}  // namespace

Report sweep_snapshot(const Snapshot& snapshot, const SweepOptions& options) {
  const DeviceInfo& recorded_on = snapshot.origin().device;
  Report report{.sweep = SweepTable{.recorded_on = recorded_on}};
  const std::uint64_t number = choose_launch(snapshot, options, report.notes);
  check_view_choices(options.compare.views, snapshot, {number, number});
  RecordedLaunch recorded = snapshot.at(number);
  Launch& launch = recorded.launch;
  report.launches.push_back(begin_launch_report(number, launch));
  forget_poison(launch, snapshot, number, report.notes);
  for (const auto* notes : {&snapshot.notes(), &snapshot.remarks()}) {
    for (const std::string& note : *notes) {
      report.notes.push_back(fmt::format("{}: {}", snapshot.name(), note));
    }
  }

  Results results(launch, options.compare);
  Table table{.lacks = launch.gaps};
  Runner runner(recorded, recorded_on, options.device, options.repeat, results, table);
  if (runner.gpu() != nullptr) {
    if (needs_block_guard(launch)) {
      throw InputError(
          "{}: shrink cut blocks from launch {}, so a GPU would run one build of it for every "
          "setting; sweep the whole snapshot, or give --device cpu",
          snapshot.name(), number);
    }
    report.device = runner.gpu()->info();
  }
  add_recording(recorded, recorded_on, runner, results, table);
  std::ranges::move(run_settings(launch, options, runner, table), std::back_inserter(report.notes));
  note_what_the_gpus_add(launch, recorded_on, runner.gpu(), table);
  table.faults = results.faults();
  add_recorded_findings(recorded.outcome.value_or(Outcome{}), runner.first_nan(), results, table);
  RoundingModel rounding(launch, table, results, runner);
  table.measure = [&](const Row& a, const Row& b) { return rounding.gap(a, b); };

  conclude(table, results, report);
  return report;
}

}  // namespace ptxstep::sweep
