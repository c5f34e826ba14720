#include "report/html/report_page.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.hpp"
#include "report/html/fleet.hpp"
#include "report/html/module_errors.hpp"
#include "report/render/json.hpp"
#include "report/render/parts.hpp"
#include "report/render/render.hpp"
#include "report/render/site_text.hpp"

namespace ptxstep {
namespace {

using html::Precedence;

std::string tone_of_launch(const LaunchReport& launch) {
  if (!launch.findings.empty()) {
    return launch.verdict == Verdict::InputsDiffer ? "caution" : "bad";
  }
  if (!launch.problem.empty() ||
      is_among(launch.verdict, {Verdict::SameInViews, Verdict::Nondeterministic})) {
    return "caution";
  }
  return launch.verdict == Verdict::Ran ? "plain" : "good";
}

bool is_behind_verdict(const BufferReport& buffer, const LaunchReport& launch) {
  return buffer.written || launch.verdict == Verdict::InputsDiffer;
}

/// Returns LaunchRow::errors over the buffers that the launch wrote. A NaN or an infinity on one
/// side is an infinite error.
std::vector<Json> errors_of_launch(const LaunchReport& launch) {
  std::uint64_t count = 0;
  double absolute = 0;
  std::uint64_t ulp = 0;
  for (const BufferReport& buffer : launch.buffers) {
    const Comparison& figures = buffer.comparison;
    if (buffer.written) {
      count += figures.count + figures.tolerated;
      absolute = std::max(absolute,
                          std::isfinite(figures.norm_difference) ? figures.max_absolute : HUGE_VAL);
      ulp = std::max(ulp, figures.max_ulp);
    }
  }
  return count == 0 ? std::vector<Json>{} : std::vector<Json>{count, json_number(absolute), ulp};
}

std::string remark_on_launch(const LaunchReport& launch) {
  if (launch.findings.empty()) {
    if (!launch.problem.empty()) {
      return "not checked: " + launch.problem;
    }
    return launch.verdict == Verdict::Ran ? describe_times(launch.milliseconds) : "";
  }
  const Finding& first = launch.findings.front();
  if (first.kind != FindingKind::Difference) {
    return fmt::format("{}{}", to_string(first.kind),
                       first.line ? " at " + name_line(first.file, *first.line) : "");
  }
  if (launch.verdict != Verdict::Differs) {
    return array_of(first);
  }
  return fmt::format("{}{}", first.buffer.empty() ? "" : array_of(first) + ", ",
                     launch.prior.empty() ? "its own doing" : "from its " + first.cause);
}

html::LaunchRow row_of_launch(const LaunchReport& launch, bool is_first_cause) {
  html::LaunchRow row{launch.launch,
                      launch.site.name.empty() ? launch.kernel : name_operator(launch.site),
                      std::string(to_string(launch.verdict)),
                      tone_of_launch(launch),
                      remark_on_launch(launch),
                      errors_of_launch(launch)};
  if (is_first_cause) {
    row.precedence = Precedence::FirstCause;
  } else if (row.tone == "bad") {
    row.precedence = Precedence::Wrong;
  } else if (!launch.problem.empty()) {
    row.precedence = Precedence::NotChecked;
  } else if (!launch.findings.empty() || !launch.buffers.empty() || !launch.notes.empty() ||
             !launch.printed.empty()) {
    row.precedence = Precedence::Remarkable;
  }
  row.has_details = row.precedence != Precedence::Plain;
  return row;
}

html::PageBuffer compared_buffer(const BufferReport& buffer, const LaunchReport& launch,
                                 const Report& report) {
  const std::vector<std::string> sides = sides_of(buffer, report);
  html::PageBuffer shown{{{"name", name_of(buffer)},
                          {"other_name", other_name_of(buffer)},
                          {"view", describe_form(buffer) +
                                       (buffer.is_outside_tensors ? describe_outside(buffer) : "")},
                          {"sides", sides},
                          {"is_aside", !is_behind_verdict(buffer, launch)},
                          {"figures", buffer_report_json(buffer)}}};
  shown.is_asked_for = buffer.typed.origin == TypeOrigin::Option;
  // Sent as a string, because JavaScript would round a 64-bit integer.
  shown.facts["figures"]["max_ulp"] = std::to_string(buffer.comparison.max_ulp);
  if (buffer.comparison.count + buffer.comparison.tolerated != 0) {
    shown.maps.push_back({"Differences", html::MapKind::Differences, buffer.contents, sides});
  }
  return shown;
}

html::LaunchDetails details_of_launch(const LaunchReport& launch, const Report& report) {
  html::LaunchDetails details{.code = launch.code};
  Json& facts = details.facts;
  facts["kernel"] = launch.kernel;
  add_site_keys(facts, launch.site);
  if (const auto& pair = launch.operators) {
    constexpr std::size_t max_kernels = 12;
    facts["kernels"] =
        Json::array({Json::array({"kernels in " + report.side_a,
                                  join_at_most(pair->kernels, ", ", max_kernels)}),
                     Json::array({"kernels in " + report.side_b,
                                  join_at_most(pair->other_kernels, ", ", max_kernels)})});
  }
  facts["about"] = fmt::format(
      "grid {}, block {}{}{}", to_string(launch.shape.grid), to_string(launch.shape.block),
      launch.other_launch ? fmt::format("; launch {} of {}", *launch.other_launch, report.side_b)
                          : "",
      launch.milliseconds.empty() ? "" : "; " + describe_times(launch.milliseconds));
  if (launch.verdict == Verdict::Differs && !launch.findings.empty() &&
      launch.findings.front().kind == FindingKind::Difference) {
    facts["why"] = describe_causes(launch);
  } else if (launch.verdict == Verdict::InputsDiffer) {
    facts["why"] = "it wrote the same, but its inputs already differed";
  } else if (launch.verdict == Verdict::Nondeterministic) {
    facts["why"] = "its own runs differ from one another";
  }
  set_if_present(facts, "problem", launch.problem);
  set_if_present(facts, "notes", launch.notes);
  set_if_present(facts, "printed", launch.printed);
  // Findings about differing elements are omitted, since the buffer's card has the same facts.
  std::ranges::copy_if(
      launch.findings, std::back_inserter(details.findings),
      [](const Finding& each) { return each.kind != FindingKind::Difference || !each.index; });
  std::vector<const BufferReport*> buffers;
  buffers.reserve(launch.buffers.size());
  for (const BufferReport& buffer : launch.buffers) {
    buffers.push_back(&buffer);
  }
  std::ranges::sort(buffers, {}, [&](const BufferReport* buffer) {
    return std::tuple(!is_behind_verdict(*buffer, launch), buffer->comparison.count == 0, buffer);
  });
  for (const BufferReport* buffer : buffers) {
    details.buffers.push_back(compared_buffer(*buffer, launch, report));
  }
  return details;
}

Json verdict_of_report(const Report& report, const std::vector<Finding>& findings) {
  const Status status = report.status();
  Json verdict{{"status", to_string(status)},
               {"tone", status == Status::Ok ? "good" : "bad"},
               {"headline", describe_verdicts(report)}};
  if (report.vote) {
    verdict["headline"] = describe_vote(*report.vote);
    set_if_present(verdict, "drain", report.vote->drain);
  }
  if (status == Status::Error) {
    verdict.update({{"status", "not checked"}, {"tone", "caution"}});
  }
  if (!findings.empty()) {
    const Finding& first = findings.front();
    verdict["cause"] = {{"kind", to_string(first.kind)}, {"message", first.message}};
    if (first.cause != "unmatched") {
      add_site_keys(verdict["cause"], first.site);
      set_if_present(verdict["cause"], "launch", first.launch);
      verdict["cause"]["kernel"] = first.kernel;
    }
    set_if_present(verdict["cause"], "file", first.file);
    set_if_present(verdict["cause"], "line", first.line);
  }
  verdict["unmatched"] = Json::array();
  for (const Finding& finding : report.unmatched) {
    if (finding.message != findings.front().message) {
      verdict["unmatched"].push_back(finding.message);
    }
  }
  set_if_present(verdict, "next", report.next_command);
  return verdict;
}

}  // namespace

html::Page report_page(const Report& report) {
  const std::vector<Finding> findings = report.findings();
  html::Page page{.verdict = verdict_of_report(report, findings),
                  .problems = report.all_problems(),
                  .notes = report.all_notes()};
  for (const std::string& problem : page.problems) {
    page.text += "not checked: " + problem + "\n";
  }
  page.text += render_text(report);
  const auto first = std::ranges::find_if(
      findings, [](const Finding& finding) { return finding.cause != "unmatched"; });
  for (const LaunchReport& launch : report.launches) {
    page.launches.push_back(row_of_launch(launch, first != findings.end() &&
                                                      first->launch == launch.launch &&
                                                      !launch.findings.empty()));
  }
  if (report.vote) {
    page.fleet = html::fleet_rows(*report.vote);
    for (const LeftOutLaunch& each : report.vote->left_out) {
      page.notes.push_back(
          fmt::format("launch {} ({}) was left out: {}", each.launch, each.kernel, each.reason));
    }
  } else {
    page.modules = html::errors_by_module(report);
  }
  page.details_of = [&report](std::size_t place) {
    return details_of_launch(report.launches[place], report);
  };
  for (const OutputSummary& output : report.outputs) {
    if (output.contents && output.contents->element_count() != 0) {
      page.outputs.push_back({{{"name", output.name}, {"view", to_string(output.contents->view())}},
                              {html::map_of_values("Values", *output.contents)}});
    }
  }
  return page;
}

}  // namespace ptxstep
