#include <algorithm>
#include <functional>
#include <vector>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "report/render/parts.hpp"
#include "report/render/render.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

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

std::vector<const SweepRow*> rows_where(const SweepTable& table,
                                        const std::function<bool(const SweepRow&)>& wanted) {
  std::vector<const SweepRow*> rows;
  for (const SweepRow& row : table.rows) {
    if (wanted(row)) {
      rows.push_back(&row);
    }
  }
  return rows;
}

/// A line for each family of settings, with its variants.
std::string settings_text(std::vector<const SweepRow*> rows) {
  std::string text;
  while (!rows.empty()) {
    const SweepRow& first = *rows.front();
    const auto is_kin = [&](const SweepRow* row) { return row->family == first.family; };
    std::vector<std::string> variants;
    for (const SweepRow* row : rows) {
      if (is_kin(row)) {
        variants.push_back(row->variant.empty() ? "as recorded" : row->variant);
      }
    }
    const bool is_plain = variants.size() == 1 && first.variant.empty();
    std::string family = without(first.family, " on the CPU");
    if (family.ends_with(',')) {
      family.pop_back();
    }
    text += fmt::format("     {}  {}{}\n", first.on_gpu ? "gpu" : "cpu", family,
                        is_plain ? "" : ": " + join(variants, ", "));
    std::erase_if(rows, is_kin);
  }
  return text;
}

std::string result_text(const SweepGroup& group, bool all) {
  if (group.fault) {
    return fmt::format("{}: {}", to_string(group.fault->kind), group.fault->message);
  }
  if (group.compared_with.empty()) {
    return group.is_recorded ? "the recorded result" : "it runs to its end";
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

std::string sweep_table_text(const SweepTable& table, bool all) {
  std::string text;
  for (const SweepGroup& group : table.groups) {
    std::vector<const SweepRow*> rows;
    rows.reserve(group.rows.size());
    for (const std::size_t row : group.rows) {
      rows.push_back(&table.rows[row]);
    }
    text += fmt::format("{:<2} {}\n{}", group.name, result_text(group, all), settings_text(rows));
  }
  const auto varying = rows_where(table, [](const SweepRow& row) { return row.varies; });
  if (!varying.empty()) {
    text += "~  the result varies from run to run\n" + settings_text(varying);
  }
  std::vector<std::string> reasons;
  for (const SweepRow& row : table.rows) {
    if (!row.has_run && std::ranges::count(reasons, row.reason) == 0) {
      reasons.push_back(row.reason);
      text += fmt::format("-  not run: {}\n{}", reason_text(row.reason, all),
                          settings_text(rows_where(table, [&](const SweepRow& other) {
                            return !other.has_run && other.reason == row.reason;
                          })));
    }
  }
  return text;
}

/// Lists the findings other than differences, which the table already shows.
std::string faults_text(const Report& report, bool all) {
  std::vector<std::string> faults;
  for (const Finding& finding : report.findings()) {
    if (finding.kind != FindingKind::Difference) {
      faults.emplace_back(trim(describe_finding(finding)));
    }
  }
  return faults.empty()
             ? ""
             : "  " + join_at_most(faults, "\n  ", all ? faults.size() : max_listed_in_sweep) +
                   "\n";
}

Json row_json(const SweepRow& row) {
  Json json{{"setting", row.name}, {"from", row.from}, {"device", row.on_gpu ? "gpu" : "cpu"}};
  set_if_present(json, "tool", row.tool);
  set_if_present(json, "variant", row.variant);
  if (row.varies) {
    json["varies"] = true;
  }
  set_if_present(json, "not_run", row.reason);
  return json;
}

Json group_json(const SweepTable& table, const SweepGroup& group) {
  Json json{{"group", group.name}};
  for (const std::size_t row : group.rows) {
    json["settings"].push_back(table.rows[row].name);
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

std::string sweep_text(const Report& report, bool all) {
  const SweepTable& table = *report.sweep;
  const LaunchReport& launch = report.launches.front();
  std::string text = fmt::format("launch {} ({}), recorded on {}, swept on {}\n\n{}\n",
                                 launch.launch, launch.kernel, to_string(table.recorded_on),
                                 report.device ? to_string(*report.device) + " and cpu" : "cpu",
                                 sweep_table_text(table, all));
  for (const std::string& note : report.notes) {
    text += fmt::format("note: {}\n", printable_message(note));
  }
  for (const SweepCause& cause : table.causes) {
    const bool is_verdict = &cause == &table.causes.front();
    text += fmt::format("{}: {}\n", is_verdict ? "verdict" : "also", cause.headline);
    text += is_verdict ? faults_text(report, all) : "";
    text += wrapped(cause.message, "  ");
  }
  return text;
}

void add_sweep_json(const Report& report, Json& json) {
  const SweepTable& table = *report.sweep;
  json["launch"] = report.launches.front().launch;
  json["kernel"] = report.launches.front().kernel;
  add_site_keys(json, report.launches.front().site);
  json["device"] = report.device ? "gpu" : "cpu";
  json["verdict"] = table.causes.front().stage;
  for (const SweepCause& cause : table.causes) {
    json["causes"].push_back({{"stage", cause.stage}, {"message", cause.message}});
    set_if_present(json["causes"].back(), "suspect", cause.suspect);
  }
  json["groups"] = Json::array();
  for (const SweepRow& row : table.rows) {
    json["rows"].push_back(row_json(row));
  }
  for (const SweepGroup& group : table.groups) {
    json["groups"].push_back(group_json(table, group));
    for (const std::size_t row : group.rows) {
      json["rows"][row]["group"] = group.name;
    }
  }
}

}  // namespace ptxstep
