#include "report/render/sweep_report.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "base/enum_names.hpp"
#include "base/escape.hpp"
#include "base/text.hpp"
#include "report/render/render.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::sweep {
namespace {

constexpr EnumNames<Form, 4> form_names{{"recording", "binary", "ptx", "source"}};
constexpr std::size_t max_listed_in_sweep = 3;

/// Breaks at spaces, and indents each line.
std::string wrapped(std::string_view text, std::string_view indent) {
  constexpr std::size_t width = 100;
  std::string lines;
  std::string line(indent);
  for (const std::string_view word : split(text, ' ')) {
    if (line.size() > indent.size() && line.size() + 1 + word.size() > width) {
      lines += line + "\n";
      line = indent;
    }
    line += (line.size() > indent.size() ? " " : "") + std::string(word);
  }
  return lines + line + "\n";
}

std::vector<const Row*> rows_where(const SweepReport& report,
                                   const std::function<bool(const Row&)>& wanted) {
  std::vector<const Row*> rows;
  for (const Row& row : report.rows) {
    if (wanted(row)) {
      rows.push_back(&row);
    }
  }
  return rows;
}

/// A line for each family of settings, with its variants.
std::string settings_text(std::vector<const Row*> rows) {
  std::string text;
  while (!rows.empty()) {
    const Setting first = rows.front()->setting;
    const auto is_kin = [&](const Row* row) { return row->setting.family() == first.family(); };
    std::vector<std::string> variants;
    for (const Row* row : rows) {
      if (is_kin(row)) {
        variants.push_back(row->setting.variant.empty() ? "as recorded" : row->setting.variant);
      }
    }
    const bool is_plain = variants.size() == 1 && first.variant.empty();
    std::string family = without(first.family(), " on the CPU");
    if (family.ends_with(',')) {
      family.pop_back();
    }
    text += fmt::format("     {}  {}{}\n", first.on_gpu ? "gpu" : "cpu", family,
                        is_plain ? "" : ": " + join(variants, ", "));
    std::erase_if(rows, is_kin);
  }
  return text;
}

std::string result_text(const SweepReport& report, const Group& group, bool all) {
  if (group.fault) {
    return fmt::format("{}: {}", to_string(group.fault->kind), group.fault->message);
  }
  if (group.compared_with.empty()) {
    return report.rows[group.rows.front()].setting.form == Form::Recording ? "the recorded result"
                                                                           : "it runs to its end";
  }
  std::vector<std::string> lines;
  lines.reserve(group.differences.size());
  for (const BufferReport& buffer : group.differences) {
    lines.push_back(describe_difference(buffer, group.compared_with, group.name));
  }
  if (!group.printed_difference.empty()) {
    lines.push_back(group.printed_difference);
  }
  return join_at_most(lines, "\n   ", all ? lines.size() : max_listed_in_sweep);
}

std::string reason_text(const std::string& reason, bool all) {
  const std::vector<std::string_view> lines = split(reason, '\n');
  return join_at_most({lines.begin(), lines.end()}, "\n   ",
                      all ? lines.size() : max_listed_in_sweep);
}

std::string table_text(const SweepReport& report, bool all) {
  std::string text;
  for (const Group& group : report.groups) {
    std::vector<const Row*> rows;
    rows.reserve(group.rows.size());
    for (const std::size_t row : group.rows) {
      rows.push_back(&report.rows[row]);
    }
    text += fmt::format("{:<2} {}\n{}", group.name, result_text(report, group, all),
                        settings_text(rows));
  }
  const auto varying =
      rows_where(report, [](const Row& row) { return row.other_result.has_value(); });
  if (!varying.empty()) {
    text += "~  the result varies from run to run\n" + settings_text(varying);
  }
  std::vector<std::string> reasons;
  for (const Row& row : report.rows) {
    if (!row.result && std::ranges::count(reasons, row.reason) == 0) {
      reasons.push_back(row.reason);
      text += fmt::format("-  not run: {}\n{}", reason_text(row.reason, all),
                          settings_text(rows_where(report, [&](const Row& other) {
                            return !other.result && other.reason == row.reason;
                          })));
    }
  }
  return text;
}

/// Differences are in the table already.
std::string faults_text(const SweepReport& report, bool all) {
  std::vector<std::string> faults;
  for (const Finding& finding : report.findings) {
    if (finding.kind != FindingKind::Difference) {
      faults.emplace_back(trim(describe_finding(finding)));
    }
  }
  return faults.empty()
             ? ""
             : "  " + join_at_most(faults, "\n  ", all ? faults.size() : max_listed_in_sweep) +
                   "\n";
}

Json row_json(const Row& row) {
  const Setting& setting = row.setting;
  Json json{{"setting", setting.name()},
            {"from", form_names.name(setting.form)},
            {"device", setting.on_gpu ? "gpu" : "cpu"}};
  set_if_present(json, "tool", setting.tool);
  set_if_present(json, "variant", setting.variant);
  if (row.other_result) {
    json["varies"] = true;
  }
  set_if_present(json, "not_run", row.reason);
  return json;
}

Json group_json(const SweepReport& report, const Group& group) {
  Json json{{"group", group.name}};
  for (const std::size_t row : group.rows) {
    json["settings"].push_back(report.rows[row].setting.name());
  }
  set_if_present(json, "fault", group.fault);
  set_if_present(json, "compared_with", group.compared_with);
  set_if_present(json, "printed_difference", group.printed_difference);
  for (const BufferReport& buffer : group.differences) {
    const ElementDifference& first = buffer.comparison.first.value();
    json["buffers"].push_back({{"buffer", buffer.name},
                               {"count", buffer.comparison.count},
                               {"index", first.index},
                               {"values", Json::array({first.a, first.b})},
                               {"max_ulp", buffer.comparison.max_ulp}});
  }
  return json;
}

}  // namespace

std::string sweep_as_text(const SweepReport& report, bool all) {
  std::string text = fmt::format("launch {} ({}), recorded on {}, swept on {}\n\n{}\n",
                                 report.launch, report.kernel, to_string(report.recorded_on),
                                 report.gpu ? to_string(*report.gpu) + " and cpu" : "cpu",
                                 table_text(report, all));
  for (const std::string& note : report.notes) {
    text += fmt::format("note: {}\n", printable_message(note));
  }
  for (const Diagnosis& diagnosis : report.diagnoses) {
    const bool is_verdict = &diagnosis == &report.diagnoses.front();
    text += fmt::format("{}: {}\n", is_verdict ? "verdict" : "also", headline(diagnosis));
    text += is_verdict ? faults_text(report, all) : "";
    text += wrapped(diagnosis.message, "  ");
  }
  if (!report.next_command.empty()) {
    text += fmt::format("next: {}\n", report.next_command);
  }
  return printable(text);
}

std::string sweep_as_json(const SweepReport& report) {
  const Diagnosis& verdict = report.diagnoses.front();
  Json json{{"status", to_string(report.status())}, {"findings", report.findings}};
  if (report.status() == Status::Error) {
    json["message"] = report.problems.empty() ? verdict.message : report.problems.front();
  }
  json["launch"] = report.launch;
  json["kernel"] = report.kernel;
  json["device"] = report.gpu ? "gpu" : "cpu";
  set_if_present(json, "device_info", report.gpu);
  json["verdict"] = to_string(verdict.stage);
  for (const Diagnosis& diagnosis : report.diagnoses) {
    json["causes"].push_back(
        {{"stage", to_string(diagnosis.stage)}, {"message", diagnosis.message}});
    if (diagnosis.stage == Stage::FrontEnd) {
      json["causes"].back()["suspect"] = to_string(diagnosis.suspect);
    }
  }
  json["groups"] = Json::array();
  for (const Row& row : report.rows) {
    json["rows"].push_back(row_json(row));
  }
  for (const Group& group : report.groups) {
    json["groups"].push_back(group_json(report, group));
    for (const std::size_t row : group.rows) {
      json["rows"][row]["group"] = group.name;
    }
  }
  set_if_present(json, "notes", report.notes);
  set_if_present(json, "problems", report.problems);
  set_if_present(json, "next", report.next_command);
  return dump_json(json, 2) + "\n";
}

}  // namespace ptxstep::sweep
