#include "investigate/sweep/verdict.hpp"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "investigate/sweep/causes.hpp"

namespace ptxstep::sweep {
namespace {

constexpr EnumNames<Stage, 16> stage_names{
    {"host-fault", "race", "unwritten-memory", "kernel-fault", "noise", "optimiser", "binary",
     "front-end", "recording", "unknown", "contraction", "flush-to-zero", "approximation",
     "fast-math", "nan-bits", "none"}};

constexpr EnumNames<Stage, 16> stage_headlines{
    {"the host program's fault", "a race in the kernel", "the kernel reads unwritten memory",
     "the kernel's own fault", "run-to-run noise", "ptxas's optimiser",
     "after the PTX, in the captured binary", "the front end", "the recording alone",
     "it cannot be told", "allowed contraction", "flush to zero", "approximate instructions",
     "fast math", "the bits of a NaN", "nothing differs"}};

constexpr EnumNames<Suspect, 3> suspect_names{{"either", "compiler", "source"}};
constexpr EnumNames<Suspect, 3> suspect_headlines{
    {"the front end: a miscompilation or undefined behaviour",
     "the front end: most likely a miscompilation",
     "the front end: most likely undefined behaviour in the source"}};

bool counts_in_verdict(const Setting& setting) { return !setting.is_ruled_out; }

std::string source_of_noise(const Table& table) {
  if (table.nondeterminism.depends_on_atomics) {
    return "The result depends on the order of the kernel's atomics, which is allowed; no compiler "
           "is to blame for that.";
  }
  if (!table.nondeterminism.machine_state.empty()) {
    return fmt::format("The kernel uses {}, whose value is not repeatable.",
                       join(table.nondeterminism.machine_state, ", "));
  }
  if (!table.why_unchecked.empty()) {
    return "The checkers could not look for a race, and atomics may do this too.";
  }
  return "The checkers found no race in the order that they tried, so the cause is not known.";
}

/// Returns a row that differs from the first row by more than rounding explains, or null.
const Row* outlier_among(const Table& table) {
  const std::vector<const Row*> rows = table.all([](const Setting& setting) {
    return setting.form != Form::Source && setting.arithmetic == Arithmetic::AsRecorded;
  });
  const auto found = std::ranges::find_if(
      rows, [&](const Row* row) { return table.gap(*rows.front(), *row) == Gap::Unaccounted; });
  return found == rows.end() ? nullptr : *found;
}

std::optional<Diagnosis> diagnose_noise(const Table& table) {
  std::vector<const Row*> varying = table.all(counts_in_verdict);
  std::erase_if(varying, [](const Row* row) { return !row->other_result; });
  const Row* in_order = table.first(
      [](const Setting& setting) { return setting.form == Form::Ptx && !setting.on_gpu; });
  std::vector<const Row*> shuffled =
      table.all([](const Setting& setting) { return setting.is_shuffled; });
  std::erase_if(shuffled, [&](const Row* row) { return row->result == in_order->result; });

  Diagnosis noise;
  if (!varying.empty()) {
    const Row& row = *varying.front();
    noise = between(
        table, Stage::Noise, row, row,
        fmt::format("Runs of {} on the same inputs disagree.",
                    varying.size() > 3 ? counted(varying.size(), "setting") : name_rows(varying)));
    Row next_run = row;
    next_run.result = row.other_result;
    noise.gap = table.gap(row, next_run);
  } else if (!shuffled.empty()) {
    noise = between(table, Stage::Noise, *shuffled.front(), *in_order,
                    "The CPU gives another result when threads take their turns in another order.");
  } else {
    return std::nullopt;
  }
  noise.message += " " + source_of_noise(table);
  if (noise.gap == Gap::Rounding) {
    noise.message +=
        outlier_among(table) != nullptr
            ? " Some settings differ by more than the noise; give a tolerance to ignore the noise."
            : " Rounding accounts for the noise; give a tolerance to ignore it.";
  }
  return noise;
}

Diagnosis diagnose_agreement(const Table& table, const std::vector<const Row*>& rows) {
  const bool swept = std::ranges::any_of(rows, [](const Row* row) {
    return row->setting.form == Form::Ptx || row->setting.form == Form::Source;
  });
  if (!swept) {
    return {.stage = Stage::Unknown,
            .message = rows.size() > 1 ? "The captured binary gives the recorded result, but no "
                                         "other build of it could be run."
                                       : "Too little could be run to compare anything."};
  }
  if (table.is_fault(*rows.front())) {
    return between(table, Stage::KernelFault, *rows.front(), *rows.front(),
                   "It goes wrong in the same way under every setting that ran.");
  }
  const bool ran_machine_code =
      std::ranges::any_of(rows, [](const Row* row) { return row->setting.on_gpu; });
  if (!ran_machine_code && table.has_foreign_binary) {
    return {.stage = Stage::Unknown,
            .message =
                "The rows agree, but the binary has never run, since the recording was also made "
                "on the CPU."};
  }
  std::vector<const Row*> others =
      table.all([](const Setting& setting) { return setting.is_ruled_out; });
  std::erase_if(others, [&](const Row* row) { return row->result == rows.front()->result; });
  std::string message = fmt::format("The {} rows that ran have one result.", rows.size());
  if (!others.empty()) {
    message = fmt::format("Only {} gives another result, and the recorded options rule that out.",
                          name_rows(others));
  }
  return {.message = message + (ran_machine_code ? "" : " None of them is machine code.")};
}

/// Among the allowed differences, the widest matters most.
auto rank_of(const Diagnosis& diagnosis) {
  const bool is_allowed = diagnosis.stage > Stage::Unknown;
  return std::tuple(is_allowed, is_allowed && diagnosis.gap != Gap::Unaccounted, diagnosis.stage);
}

std::vector<Diagnosis> diagnose_differences(const Table& table, const Row& odd, const Row& first) {
  if (auto noise = diagnose_noise(table)) {
    return {std::move(*noise)};
  }

  std::vector<Diagnosis> found = causes_after_ptx(table);
  std::ranges::move(causes_before_ptx(table), std::back_inserter(found));
  if (found.empty()) {
    return {between(table, Stage::Unknown, odd, first,
                    "The results differ, and the settings that would tell why could not be run.")};
  }
  std::vector<Diagnosis> ranked;
  while (!found.empty()) {
    ranked.push_back(*std::ranges::min_element(found, {}, rank_of));
    std::erase_if(found, [&](const Diagnosis& each) { return each.stage == ranked.back().stage; });
  }
  return ranked;
}

std::string doubt_about_blame(const Table& table) {
  if (!table.why_unchecked.empty()) {
    return "the checkers could not run, so a race or unwritten memory is not ruled out";
  }
  if (table.nondeterminism.depends_on_atomics) {
    return "the result may depend on the order of the kernel's atomics";
  }
  if (!table.nondeterminism.machine_state.empty()) {
    return fmt::format("the kernel uses {}, whose value is not repeatable",
                       join(table.nondeterminism.machine_state, ", "));
  }
  return {};
}

}  // namespace

std::string_view to_string(Stage stage) { return stage_names.name(stage); }
std::string_view to_string(Suspect suspect) { return suspect_names.name(suspect); }

std::string_view headline(const Diagnosis& diagnosis) {
  return diagnosis.stage == Stage::FrontEnd ? suspect_headlines.name(diagnosis.suspect)
                                            : stage_headlines.name(diagnosis.stage);
}

Diagnosis between(const Table& table, Stage stage, const Row& odd, const Row& plain,
                  std::string message) {
  return {.stage = stage,
          .message = std::move(message),
          .odd_row = static_cast<std::size_t>(&odd - table.rows.data()),
          .plain_row = static_cast<std::size_t>(&plain - table.rows.data()),
          .gap = table.gap(odd, plain)};
}

Diagnosis blame(const Table& table, Stage stage, const Row& odd, const Row& plain,
                const std::string& evidence, const std::string& conclusion) {
  const std::string doubt = doubt_about_blame(table);
  if (doubt.empty()) {
    return between(table, stage, odd, plain, evidence + " " + conclusion);
  }
  return between(table, Stage::Unknown, odd, plain,
                 fmt::format("{} No stage is blamed, because {}.", evidence, doubt));
}

std::vector<Diagnosis> diagnose_sweep(const Table& table) {
  const std::vector<const Row*> rows = table.all(counts_in_verdict);
  const auto odd = std::ranges::find_if(rows, [&](const Row* row) {
    return row->other_result || row->result != rows.front()->result;
  });
  const bool results_differ = odd != rows.end();
  if (table.host_fault) {
    return {{.stage = Stage::HostFault,
             .message = "The program gave the kernel a bad pointer, and no build of the kernel can "
                        "fix that."}};
  }
  if (!table.lacks.empty() &&
      (results_differ || !table.undefined_behaviour.empty() || table.lasting_nan)) {
    return {{.stage = Stage::Unknown,
             .message = fmt::format("The snapshot lacks {}, which may be the only cause.",
                                    join(table.lacks, ", "))}};
  }
  if (!table.undefined_behaviour.empty()) {
    return {cause_of_undefined_behaviour(table, results_differ)};
  }
  if (!results_differ && !table.lasting_nan) {
    return {diagnose_agreement(table, rows)};
  }
  std::vector<Diagnosis> found;
  if (table.lasting_nan) {
    found.push_back({.stage = Stage::KernelFault,
                     .message = "It makes a NaN or an infinity under every setting that ran."});
  }
  if (results_differ) {
    std::ranges::move(diagnose_differences(table, **odd, *rows.front()), std::back_inserter(found));
  }
  return found;
}

}  // namespace ptxstep::sweep
