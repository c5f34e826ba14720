#include "replay/result/report.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "snapshot/model/source_lines.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<Status, 4> status_names{{"ok", "differs", "fault", "error"}};
constexpr EnumNames<Verdict, 11> verdict_names{{"ran", "same", "within-tolerance", "differs",
                                                "inputs-differ", "fault", "fixed", "not-checked",
                                                "nondeterministic", "same-in-views", "explained"}};
constexpr EnumNames<Cause, 4> cause_names{{"code", "shape", "parameters", "inputs"}};

}  // namespace

std::string_view to_string(Status status) { return status_names.name(status); }
std::string_view to_string(Verdict verdict) { return verdict_names.name(verdict); }
std::string_view to_string(Cause cause) { return cause_names.name(cause); }

void LaunchReport::add(Finding finding) {
  finding.launch = launch;
  finding.kernel = kernel;
  add_users_lines(finding, site, code.of(finding));
  findings.push_back(std::move(finding));
}

std::vector<Finding> Report::findings() const {
  std::vector<Finding> all = unmatched_come_first ? unmatched : std::vector<Finding>{};
  std::set<std::string> reported;
  for (const LaunchReport& launch : launches) {
    if (launch.verdict != Verdict::InputsDiffer) {
      for (const Finding& finding : launch.findings) {
        all.push_back(finding);
        reported.insert(finding.buffer);
      }
    }
  }
  if (first_cause) {
    const auto is_first_cause = [&](const Finding& each) { return each.launch == first_cause; };
    const auto first = std::ranges::find_if(all, is_first_cause);
    std::rotate(all.begin(), first, std::find_if_not(first, all.end(), is_first_cause));
  }
  if (!unmatched_come_first) {
    all.insert(all.end(), unmatched.begin(), unmatched.end());
  }
  // Memory that differs and changes no result is often just unwritten, so it comes last, and once.
  for (const LaunchReport& launch : launches) {
    if (launch.verdict == Verdict::InputsDiffer) {
      std::ranges::copy_if(launch.findings, std::back_inserter(all), [&](const Finding& finding) {
        return reported.insert(finding.buffer).second;
      });
    }
  }
  return all;
}

std::vector<std::string> Report::all_problems() const {
  std::map<std::string, std::uint64_t> counts;
  for (const LaunchReport& launch : launches) {
    ++counts[launch.problem];
  }
  std::vector<std::string> all;
  for (const LaunchReport& launch : launches) {
    const std::uint64_t count = std::exchange(counts[launch.problem], 0);
    if (!launch.problem.empty() && count != 0) {
      all.push_back(fmt::format("launch {} ({}){}: {}", launch.launch,
                                launch.operators ? launch.site.name : launch.kernel,
                                count == 1 ? "" : fmt::format(" and {} more", count - 1),
                                launch.problem));
    }
  }
  all.insert(all.end(), problems.begin(), problems.end());
  return all;
}

std::vector<std::string> Report::all_notes() const {
  std::vector<std::string> lines = notes;
  std::map<std::string, std::uint64_t> counts;
  for (const LaunchReport& launch : launches) {
    for (const std::string& note : launch.notes) {
      ++counts[note];
    }
  }
  for (const LaunchReport& launch : launches) {
    for (const std::string& note : launch.notes) {
      if (const std::uint64_t count = std::exchange(counts[note], 0); count != 0) {
        lines.push_back(fmt::format("launch {}{}: {}", launch.launch,
                                    count == 1 ? "" : fmt::format(" and {} more", count - 1),
                                    note));
      }
    }
  }
  return lines;
}

Status Report::status() const {
  // A shrunk snapshot is meant to keep its finding, so the finding is not a failure.
  if (shrunk) {
    return Status::Ok;
  }
  const std::vector<Finding> all = findings();
  if (std::ranges::any_of(all, [](const Finding& each) {
        return each.kind != FindingKind::Difference && each.kind != FindingKind::Divergence;
      })) {
    return Status::Fault;
  }
  if (!all.empty()) {
    return Status::Differs;
  }
  return all_problems().empty() ? Status::Ok : Status::Error;
}

void KeptContentsLimit::apply(LaunchReport& launch) {
  for (BufferReport& buffer : launch.buffers) {
    ReadingAllowance& allowance =
        buffer.written && buffer.comparison.count != 0 ? of_failures_ : of_others_;
    if (buffer.contents && !allowance.take(*buffer.contents)) {
      buffer.contents.reset();
    }
  }
}

int exit_code(Status status) {
  if (status == Status::Error) {
    return 2;
  }
  return status == Status::Ok ? 0 : 1;
}

std::string describe_causes(const std::vector<PriorDifference>& prior) {
  if (prior.empty()) {
    return "the launch made the difference itself";
  }
  std::vector<std::string> parts;
  parts.reserve(prior.size());
  for (const PriorDifference& difference : prior) {
    parts.push_back(fmt::format("its {} already differed ({})", to_string(difference.cause),
                                difference.detail));
  }
  return join(parts, "; ");
}

std::string describe_causes(const LaunchReport& launch) {
  if (launch.operators && !launch.operators->explanation.empty()) {
    return launch.operators->explanation;
  }
  const bool is_from_reference =
      !launch.findings.empty() && launch.findings.front().cause == "reference";
  return is_from_reference ? array_of(launch.findings.front()) + " is not what its reference holds"
                           : describe_causes(launch.prior);
}

std::vector<std::string> sides_of(const BufferReport& buffer, const Report& report) {
  if (buffer.reference.empty()) {
    return {report.side_a, report.side_b};
  }
  return {buffer.reference, report.side_b.empty() ? "the run" : report.side_b};
}

}  // namespace ptxstep
