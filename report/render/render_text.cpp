#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "report/render/parts.hpp"
#include "report/render/render.hpp"
#include "report/render/site_text.hpp"

namespace ptxstep {
namespace {

using TextRows = std::vector<std::vector<std::string>>;

constexpr std::size_t max_launch_rows = 10;
constexpr std::size_t max_buffers_in_full = 4;
constexpr std::size_t max_notes = 8;

std::string kernels_text(const LaunchReport& launch, const Report& report) {
  if (!launch.operators) {
    return {};
  }
  constexpr std::size_t max_kernels = 6;
  const OperatorPair& pair = *launch.operators;
  const std::string other = name_operator(pair.other_site);
  return format_table(
      {{"kernels in " + report.side_a, join_at_most(pair.kernels, ", ", max_kernels)},
       {"kernels in " + report.side_b,
        join_at_most(pair.other_kernels, ", ", max_kernels) +
            (other == name_operator(launch.site) ? "" : ", for " + other)}});
}

std::string buffer_figures(const BufferReport& buffer, const Report& report) {
  const Comparison& figures = buffer.comparison;
  std::string text =
      fmt::format("  {}{}, {}: {} of {} differ{}{}{}\n", name_of(buffer),
                  other_name_of(buffer) == name_of(buffer)
                      ? ""
                      : fmt::format(" ({} in {})", other_name_of(buffer), report.side_b),
                  describe_form(buffer), figures.count, counted(figures.elements, "element"),
                  figures.count == 1 ? "s" : "", describe_outside(buffer),
                  figures.tolerated == 0
                      ? ""
                      : fmt::format(" beyond the tolerance, {} within it", figures.tolerated));
  const std::vector<std::string> sides = sides_of(buffer, report);
  TextRows rows{{"", sides[0], sides[1]}};
  if (const auto& first = figures.first) {
    rows.push_back({"first, " + describe_first(buffer),
                    fmt::format("{} ({})", first->a, first->a_bits),
                    fmt::format("{} ({})", first->b, first->b_bits)});
  }
  rows.push_back({buffer.tensor ? "greatest magnitude" : "infinity norm",
                  fmt::format("{:.7g}", figures.norm_a), fmt::format("{:.7g}", figures.norm_b)});
  if (!is_integer(buffer.typed.view.type)) {
    rows.push_back({"NaNs, infinities", fmt::format("{}, {}", figures.nans_a, figures.infinities_a),
                    fmt::format("{}, {}", figures.nans_b, figures.infinities_b)});
  }
  if (figures.left_out_shared_pages) {
    for (std::size_t row = figures.first ? 2 : 1; row < rows.size(); ++row) {
      rows[row].front() += " (differing pages only)";
    }
  }
  return text + format_table(rows, "    ") +
         fmt::format(
             "    greatest error {:.4g} absolute, {:.4g} relative, {} ULP; infinity norm of the "
             "difference {:.4g}\n",
             figures.max_absolute, figures.max_relative, figures.max_ulp, figures.norm_difference);
}

std::string steps_text(const Finding& finding) {
  TextRows rows;
  for (const Step& step : finding.steps) {
    const std::string file =
        step.file.empty() ? "" : " of " + step.file.substr(step.file.rfind('/') + 1);
    rows.push_back({step.line ? fmt::format("line {}{}", *step.line, file) : "",
                    fmt::format("PTX {}", step.ptx_line), step.instruction,
                    fmt::format("{}= {}{}",
                                step.operands.empty() ? "" : "(" + join(step.operands, ", ") + ") ",
                                step.result, step.note.empty() ? "" : ": " + step.note)});
  }
  if (!finding.disassembly.empty()) {
    return fmt::format("      {}\n", join(finding.disassembly, "\n      "));
  }
  return rows.empty() ? "" : "    computed by:\n" + format_table(rows, "      ");
}

std::string sides_text(const Finding& finding) {
  TextRows rows;
  for (const auto& [label, step, bits] : finding.sides) {
    rows.push_back({label, step.instruction,
                    step.operands.empty() ? "" : "(" + join(step.operands, ", ") + ")",
                    step.result.empty() ? step.note : "= " + step.result, bits});
  }
  return format_table(rows, "    ") +
         (finding.ulp ? fmt::format("    {} ULP apart\n", *finding.ulp) : "");
}

std::string launch_in_full(const LaunchReport& launch, const Report& report, bool all) {
  std::string text = describe_site(launch.site) + launch_title(launch, report);
  if (!launch.findings.empty() && launch.findings.front().kind == FindingKind::Divergence) {
    text += " diverges:\n";
  } else if (launch.verdict == Verdict::Differs) {
    text += fmt::format(" differs: {}\n", describe_causes(launch));
  } else if (launch.verdict == Verdict::Nondeterministic) {
    text += " gives other results from run to run\n";
  } else if (launch.verdict == Verdict::InputsDiffer) {
    text += " wrote the same, but its inputs already differed\n";
  } else {
    text += ":\n";
  }
  text += kernels_text(launch, report);
  constexpr std::size_t max_findings_in_full = 5;
  std::size_t described = 0;
  for (const Finding& finding : launch.findings) {
    const bool has_figures = finding.kind == FindingKind::Difference && finding.index &&
                             finding.cause != "nondeterministic";
    if (!has_figures && (++described <= max_findings_in_full || all)) {
      text += "  " + describe_finding(finding) + sides_text(finding) +
              (described == 1 || all ? steps_text(finding) : "");
    }
  }
  if (described > max_findings_in_full && !all) {
    text += fmt::format("  and {}; --all shows them\n",
                        counted(described - max_findings_in_full, "more finding"));
  }
  std::size_t shown = 0;
  for (const BufferReport& buffer : launch.buffers) {
    const bool is_part_of_verdict = buffer.written || launch.verdict == Verdict::InputsDiffer;
    if (buffer.comparison.count != 0 && is_part_of_verdict &&
        (++shown <= max_buffers_in_full || all)) {
      text += buffer_figures(buffer, report);
    }
  }
  if (shown > max_buffers_in_full && !all) {
    text += fmt::format("  and {}; --all shows them\n",
                        counted(shown - max_buffers_in_full, "more buffer"));
  }
  return text;
}

std::vector<std::string> launch_in_brief(const LaunchReport& launch) {
  std::vector<std::string> row{
      fmt::format("launch {}", launch.launch),
      launch.site.name.empty() ? launch.kernel : name_operator(launch.site)};
  const Finding& finding = launch.findings.front();
  const auto buffer = std::ranges::find_if(launch.buffers, [&](const BufferReport& each) {
    return name_of(each) == array_of(finding) && each.comparison.count != 0;
  });
  if (finding.kind != FindingKind::Difference || buffer == launch.buffers.end()) {
    row.emplace_back(to_string(finding.kind));
    return row;
  }
  const Comparison& figures = buffer->comparison;
  row.push_back(fmt::format("{}: {} of {}", name_of(*buffer), figures.count, figures.elements));
  row.push_back(fmt::format("error {:.4g}", figures.norm_difference));
  row.push_back(fmt::format("{} ULP", figures.max_ulp));
  if (launch.verdict == Verdict::Nondeterministic) {
    row.emplace_back("nondeterministic");
  } else if (!buffer->reference.empty()) {
    row.push_back("from " + buffer->reference);
  } else {
    row.push_back(launch.prior.empty() ? "its own doing"
                                       : fmt::format("from its {}", finding.cause));
  }
  return row;
}

std::string limited_table(TextRows rows, bool all) {
  const std::size_t hidden = all ? 0 : rows.size() - std::min(rows.size(), max_launch_rows);
  if (hidden == 0) {
    return format_table(rows);
  }
  // The last row stays, because it shows how far the error has grown.
  rows.erase(rows.begin() + max_launch_rows - 1, rows.end() - 1);
  rows.insert(rows.end() - 1, {"..."});
  return format_table(rows) +
         fmt::format("  {} not listed; --all lists them\n", counted(hidden, "launch", "launches"));
}

std::string findings_text(const Report& report, bool all) {
  std::string text;
  TextRows later;
  bool first_is_shown = false;
  std::map<std::uint64_t, const LaunchReport*> by_number;
  for (const LaunchReport& launch : report.launches) {
    if (!launch.findings.empty()) {
      by_number[launch.launch] = &launch;
    }
  }
  for (const Finding& finding : report.findings()) {
    if (finding.cause == "unmatched") {
      text += finding.message + "\n";
    } else if (auto launch = by_number.extract(finding.launch.value_or(0))) {
      if (!std::exchange(first_is_shown, true) || all) {
        text += launch_in_full(*launch.mapped(), report, all);
      } else {
        later.push_back(launch_in_brief(*launch.mapped()));
      }
    }
  }
  return later.empty() ? text : text + "also:\n" + limited_table(later, all);
}

/// A flood of output would bury a finding, and keep the report from being pasted anywhere.
std::string with_middle_left_out(const std::string& printed) {
  constexpr std::ptrdiff_t kept = 10;
  const std::vector<std::string_view> lines = split(trim(printed), '\n');
  if (std::ssize(lines) <= 4 * kept) {
    return printed;
  }
  return fmt::format("{}\n... {} more lines were printed; --all shows them\n{}\n",
                     join({lines.begin(), lines.begin() + kept}, "\n"),
                     std::ssize(lines) - 2 * kept, join({lines.end() - kept, lines.end()}, "\n"));
}

std::string run_text(const Report& report, bool all) {
  TextRows rows;
  std::string printed;
  for (const LaunchReport& launch : report.launches) {
    printed += launch.printed;
    if (launch.verdict == Verdict::Ran || launch.milliseconds.size() > 1) {
      rows.push_back({fmt::format("launch {}", launch.launch), launch.kernel,
                      "grid " + to_string(launch.shape.grid),
                      "block " + to_string(launch.shape.block),
                      describe_times(launch.milliseconds)});
    }
  }
  TextRows outputs;
  for (const OutputSummary& output : report.outputs) {
    outputs.push_back({output.name, fmt::format("{}[{}]", output.type, output.count),
                       fmt::format("infinity norm {:.7g}", output.infinity_norm),
                       join(output.first_values, " ") +
                           (output.first_values.size() < output.count ? " ..." : "")});
  }
  if (!printed.empty() && !printed.ends_with('\n')) {
    printed += '\n';
  }
  if (!all && !report.findings().empty()) {
    printed = with_middle_left_out(printed);
  }
  // A snapshot's printed text is quoted, so that it cannot be mistaken for part of the report.
  return (report.side_a.empty() ? printed : quote_lines(printed)) + limited_table(rows, all) +
         (outputs.empty() ? "" : "wrote:\n" + format_table(outputs));
}

/// A kernel's idiom is listed once, however often it is launched.
std::string tolerated_text(const Report& report, bool all) {
  std::set<std::tuple<std::string, std::optional<std::uint32_t>, std::string>> seen;
  std::string text;
  for (const LaunchReport& launch : report.launches) {
    for (const Finding& idiom : launch.tolerated) {
      if (seen.emplace(launch.kernel, idiom.ptx_line, idiom.message).second &&
          (all || seen.size() <= max_notes)) {
        text += printable_message(fmt::format("tolerated: in {} at {}: {}", launch.kernel,
                                              name_place(idiom), idiom.message)) +
                "\n";
      }
    }
  }
  if (!all && seen.size() > max_notes) {
    text += fmt::format("tolerated: {} more; --all lists them\n", seen.size() - max_notes);
  }
  return text;
}

std::string notes_text(const Report& report, bool all) {
  std::vector<std::string> lines = report.all_notes();
  if (!all && lines.size() > max_notes) {
    const std::size_t hidden = lines.size() - max_notes;
    lines.resize(max_notes);
    lines.push_back(fmt::format("{} more; --all lists them", hidden));
  }
  std::string text;
  for (const std::string& line : lines) {
    text += "note: " + printable_message(line) + "\n";
  }
  return text;
}

/// With no finding to lead with, a report on one operator still says which it is.
std::string only_site_text(const Report& report) {
  const auto has_same_site = [&](const LaunchReport& launch) {
    return launch.findings.empty() && launch.site == report.launches.front().site;
  };
  return !report.launches.empty() && std::ranges::all_of(report.launches, has_same_site)
             ? describe_site(report.launches.front().site)
             : "";
}

/// Names the checks that machine code had, and those that it does not allow.
std::string checks_text(const Report& report) {
  std::map<Check, std::uint64_t> ran;
  std::map<Check, std::uint64_t> not_possible;
  std::uint64_t launches = 0;
  for (const LaunchReport& launch : report.launches) {
    if (launch.checks) {
      ++launches;
      std::ranges::for_each(launch.checks->ran, [&](Check check) { ++ran[check]; });
      std::ranges::for_each(launch.checks->not_possible,
                            [&](Check check) { ++not_possible[check]; });
    }
  }
  const auto list = [&](std::string_view head, const std::map<Check, std::uint64_t>& counts) {
    std::vector<std::string> names;
    names.reserve(counts.size());
    for (const auto& [check, count] : counts) {
      names.push_back(count == launches ? std::string(to_string(check))
                                        : fmt::format("{} (in {})", to_string(check), count));
    }
    return names.empty() ? "" : fmt::format("; {} {}", head, join(names, ", "));
  };
  const std::string which =
      launches == report.launches.size() ? "" : fmt::format(" in {} of them", launches);
  return list(fmt::format("machine code{} was checked for", which), ran) +
         list("it does not allow checks for", not_possible);
}

std::string launches_text(const Report& report, bool all) {
  std::string text = only_site_text(report) + run_text(report, all) + findings_text(report, all) +
                     tolerated_text(report, all) + notes_text(report, all);
  if (!report.snapshot.empty()) {
    text += fmt::format("snapshot: {}\n", escape_line_breaks(report.snapshot));
  }
  text += fmt::format("{}: {}{}\n", to_string(report.status()), describe_verdicts(report),
                      checks_text(report));
  return text;
}

}  // namespace

std::string describe_verdicts(const Report& report) {
  std::map<Verdict, std::uint64_t> counts;
  for (const LaunchReport& launch : report.launches) {
    ++counts[launch.verdict];
  }
  constexpr std::array<std::string_view, 11> phrases{"ran",
                                                     "identical",
                                                     "within the tolerance",
                                                     "different",
                                                     "with the same outputs from other inputs",
                                                     "at fault",
                                                     "no longer at fault",
                                                     "not checked",
                                                     "nondeterministic",
                                                     "the same within the views only",
                                                     "different only as the ISA allows"};
  const std::string one = report.is_by_operator ? "operator" : "launch";
  const std::string many = report.is_by_operator ? "operators" : "launches";
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [verdict, count] : counts) {
    parts.push_back(fmt::format("{} {}",
                                parts.empty() ? counted(count, one, many) : std::to_string(count),
                                phrases.at(static_cast<std::size_t>(verdict))));
  }
  const std::string none = "no " + many + (report.unmatched.empty() ? "" : " in common");
  return fmt::format("{}{}", parts.empty() ? none : join(parts, ", "),
                     report.device ? " on " + to_string(*report.device) : "");
}

std::string describe_times(std::vector<double> milliseconds) {
  if (milliseconds.empty()) {
    return {};
  }
  std::ranges::sort(milliseconds);
  const std::size_t count = milliseconds.size();
  const std::string median =
      fmt::format("{:.4g} ms", (milliseconds[(count - 1) / 2] + milliseconds[count / 2]) / 2);
  return count == 1 ? median
                    : fmt::format("median {} of {} runs ({:.4g} to {:.4g})", median, count,
                                  milliseconds.front(), milliseconds.back());
}

std::string describe_finding(const Finding& finding) {
  std::vector<std::string> place;
  if (!finding.file.empty()) {
    place.push_back(finding.line ? fmt::format("{}:{}", finding.file, *finding.line)
                                 : finding.file);
  }
  if (finding.ptx_line) {
    place.push_back(fmt::format("PTX line {}", *finding.ptx_line));
  }
  if (finding.pc) {
    place.push_back("offset " + to_string(*finding.pc));
  }
  if (finding.block && finding.thread) {
    place.push_back(
        fmt::format("block {}, thread {}", to_string(*finding.block), to_string(*finding.thread)));
  }
  if (finding.thread && finding.count > 1U) {
    place.back() += fmt::format("; the first of {}", *finding.count);
  }
  return fmt::format(
      "{}: {}\n{}{}", to_string(finding.kind), finding.message,
      place.empty() ? "" : fmt::format("    at {}\n", join(place, ", ")),
      finding.source.empty()
          ? ""
          : fmt::format("      {} | {}\n", finding.line.value_or(0), finding.source));
}

std::string render_text(const Report& report, bool all) {
  std::string text;
  if (report.sweep) {
    text = describe_site(report.launches.front().site) + sweep_text(report, all);
  } else if (report.shrunk) {
    text = describe_site(report.findings().front().site) + shrink_text(report, all);
  } else if (report.vote) {
    text = vote_text(report, all);
  } else {
    text = launches_text(report, all);
  }
  if (!report.next_command.empty()) {
    text += fmt::format("next: {}\n", report.next_command);
  }
  return printable(text);
}

}  // namespace ptxstep
