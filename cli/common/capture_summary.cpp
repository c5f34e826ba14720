#include "cli/common/capture_summary.hpp"

#include <algorithm>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/shared_options.hpp"
#include "harness/launch/nan_detector.hpp"
#include "replay/diff/compare_launches.hpp"
#include "report/render/site_text.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<MemoryTime, 3> memory_time_names{{"before-launch", "after-fault", "mixed"}};
constexpr std::size_t max_suspects_listed = 8;
constexpr std::size_t max_birthplaces_listed = 12;
/// The --history to suggest to a user who gave none.
constexpr std::uint64_t suggested_history = 8;

std::string why_nothing_was_recorded(const CaptureResult& result) {
  if (!result.used_cuda) {
    return "the program did not use a GPU through CUDA (`ptxstep doctor` says whether this machine "
           "has one)";
  }
  if (!result.warnings.empty()) {
    return result.warnings.front();
  }
  if (result.has_watched_launches) {
    return "the program ended before any launch was saved";
  }
  std::set<std::string> names;
  for (const std::string& symbol : result.kernels) {
    names.insert(display_name(symbol));
  }
  return names.empty() ? "the program launched no kernel"
                       : "the options chose none of the launches of " +
                             join_at_most({names.begin(), names.end()}, ", ", 12);
}

fs::path as_shown(const fs::path& folder) {
  return fs::proximate(folder).string().starts_with("..") ? folder : fs::proximate(folder);
}

std::string_view what_it_did(const Finding& finding) {
  if (finding.kind == FindingKind::Nan) {
    return finding.cause == infinity_cause ? "made an infinity" : "made a NaN";
  }
  return finding.kind == FindingKind::Hang ? "hung" : "faulted";
}

}  // namespace

CaptureSummary::CaptureSummary(const CaptureResult& result, const CaptureSettings& settings,
                               const Arguments& arguments)
    : result_(result), settings_(settings), arguments_(arguments) {
  report_.problems = result.warnings;
  // Findings come in the order in which the processes failed.
  std::vector<fs::path> folders = result.snapshots;
  std::ranges::sort(folders, {}, [&](const fs::path& folder) {
    return std::pair(std::ranges::find(result.failures, folder, &Failure::snapshot), folder);
  });
  for (const fs::path& folder : folders) {
    try {
      add_snapshot(folder);
    } catch (const Error& error) {
      add_problem(error.what());
    }
  }
  for (const Failure& failure : result.failures) {
    if (failure.snapshot.empty()) {
      add_suspects(failure);
    }
  }
  if (folders.size() > 1 && !result.failures.empty() && !result.failures[0].snapshot.empty()) {
    lines_.push_back("the first to fail was " + result.failures[0].snapshot.filename().string());
  }
  add_birthplaces();
  add_how_it_ended();
  if (!result.failures.empty()) {
    add_second_run(result.failures.front());
  }
  if (!rerun_.empty()) {
    report_.next_command = rerun_;
  } else if (report_.next_command.empty() && !folders.empty()) {
    report_.next_command = "ptxstep show " + shell_quoted(as_shown(folders.front()));
  }
  if (!report_.next_command.empty()) {
    lines_.push_back("next: " + report_.next_command);
  }
}

void CaptureSummary::add_problem(std::string text) {
  report_.problems.push_back(lines_.emplace_back(std::move(text)));
}

void CaptureSummary::add_snapshot(const fs::path& folder) {
  const Snapshot snapshot(as_shown(folder));
  if (snapshot.is_finished() && snapshot.fingerprint_batches() != 0) {
    lines_.push_back(fmt::format("recorded fingerprints in {}; `ptxstep diff` compares two runs'",
                                 as_shown(folder).string()));
  } else if (snapshot.is_finished()) {
    lines_.push_back(fmt::format("recorded {} in {}",
                                 counted(snapshot.size(), "launch", "launches"),
                                 as_shown(folder).string()));
  } else {
    add_problem(snapshot.unfinished_message());
  }
  const auto failure = std::ranges::find(result_.failures, folder, &Failure::snapshot);
  const bool has_failed = failure != result_.failures.end();
  if (has_failed && !failure->suspects.empty()) {
    add_suspects(*failure);
    return;
  }
  const auto birthplace = std::ranges::find(result_.birthplaces, folder, &Birthplace::snapshot);
  if (birthplace != result_.birthplaces.end()) {
    if (report_.next_command.empty()) {
      report_.next_command = command_to_explain(snapshot, birthplace->finding.launch.value());
    }
    return;
  }
  for (std::size_t number = 0; number < snapshot.size(); ++number) {
    const RecordedLaunch recorded = snapshot.at(number);
    if (!recorded.outcome || (!recorded.outcome->fault && recorded.outcome->findings.empty())) {
      continue;
    }
    const Finding& finding = recorded.outcome->findings.empty()
                                 ? *recorded.outcome->fault
                                 : recorded.outcome->findings.front();
    LaunchReport& launch =
        report_.launches.emplace_back(begin_launch_report(number, recorded.launch));
    launch.add(finding);
    add_site(launch.site);
    lines_.push_back(fmt::format("launch {} ({}) {}: {}", number, launch.kernel,
                                 what_it_did(finding), finding.message));
    if (finding.pc && finding.block && finding.thread) {
      lines_.push_back(fmt::format("at {}, block {}, thread {}", name_place(finding),
                                   to_string(*finding.block), to_string(*finding.thread)));
    }
    if (const auto& frames = recorded.provenance.call_site; !frames.empty() && !launch.site.host) {
      lines_.push_back("launched from " + join_at_most(frames, "\n                       ", 6));
    }
    if (has_failed && !failure->memory_note.empty()) {
      lines_.push_back(failure->memory_note);
    }
    if (report_.next_command.empty()) {
      report_.next_command = command_to_explain(snapshot, number);
    }
    break;
  }
}

void CaptureSummary::add_site(const OperatorSite& site) {
  const std::string text = describe_site(site);
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) {
      lines_.emplace_back(line);
    }
  }
}

void CaptureSummary::add_birthplaces() {
  const std::vector<Birthplace>& places = result_.birthplaces;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Birthplace& place = places[i];
    std::string again;
    if (place.launches) {
      again = command_to_capture_again(arguments_, *place.launches, FindingKind::Nan);
    } else if (!place.kernel_in_graph.empty()) {
      again = command_to_wait_for(arguments_, place.kernel_in_graph);
    }
    // The first birth is the one to look at, so its second run comes before a later one's replay.
    rerun_ = i == 0 ? again : rerun_;
    if (i >= max_birthplaces_listed) {
      continue;
    }
    const Finding& finding = place.finding;
    add_site(finding.site);
    lines_.push_back(
        fmt::format("  {} ({})", finding.message, counted(finding.count.value_or(1), "time")));
    if (!place.snapshot.empty()) {
      lines_.push_back(fmt::format("  saved as launch {} of {}", finding.launch.value(),
                                   as_shown(place.snapshot).string()));
    } else if (!again.empty()) {
      lines_.push_back("  its inputs could not be kept; this records them: " + again);
    }
  }
  if (places.size() > max_birthplaces_listed) {
    lines_.push_back(fmt::format("and {}, which --json lists",
                                 counted(places.size() - max_birthplaces_listed, "more place")));
  }
}

void CaptureSummary::add_suspects(const Failure& failure) {
  if (failure.suspects.empty()) {
    return;
  }
  std::vector<std::string> listed;
  listed.reserve(failure.suspects.size());
  for (const Suspect& suspect : failure.suspects) {
    listed.push_back(fmt::format(
        "{}, the program's launch {}{}{}", display_name(suspect.kernel), suspect.sequence,
        suspect.call_site.empty() ? "" : ", from " + suspect.call_site.front(),
        suspect.fails_again ? ", which goes wrong again" : ""));
  }
  lines_.push_back(failure.finding.message);
  lines_.push_back("no launch is blamed; in flight were\n           " +
                   join_at_most(listed, "\n           ", max_suspects_listed));
}

void CaptureSummary::add_second_run(const Failure& failure) {
  if (!failure.launches || !settings_.watch.triggers.any()) {
    return;
  }
  const auto with_history = [&](std::uint64_t history) {
    const LaunchRange launches = *failure.launches;
    return command_to_capture_again(
        arguments_, {launches.first - std::min(launches.first, history), launches.last},
        failure.finding.kind);
  };
  if (failure.needs_second_run) {
    rerun_ = with_history(settings_.watch.history);
    lines_.emplace_back("if the failure repeats, the next command records its inputs exactly");
  } else if (failure.launches->first != 0) {
    const std::uint64_t history =
        settings_.watch.history != 0 ? settings_.watch.history : suggested_history;
    rerun_for_history_ = with_history(history);
    lines_.push_back(
        fmt::format("if it repeats, this records it and the {} before it, at little cost: {}",
                    std::min(history, failure.launches->first), rerun_for_history_));
  }
}

void CaptureSummary::add_how_it_ended() {
  const bool was_watched = arguments_.has("on") && result_.has_watched_launches;
  const bool was_killed =
      result_.status.signal != 0 && result_.failures.empty() && result_.used_cuda;
  if (result_.snapshots.empty() && was_watched && result_.warnings.empty() &&
      result_.failures.empty() && result_.birthplaces.empty()) {
    const bool is_whole = !was_killed && result_.unchecked_processes == 0;
    lines_.push_back(fmt::format("no chosen launch triggered --on {}{}, so nothing was recorded",
                                 join(arguments_.all("on"), ","),
                                 is_whole ? "" : " before the watch was cut short"));
  } else if (result_.snapshots.empty() && result_.birthplaces.empty()) {
    add_problem("nothing was recorded: " + why_nothing_was_recorded(result_));
  }
  if (was_killed) {
    add_problem(fmt::format("the program was cut short by {}", to_string(result_.status)));
  }
  // Job launchers kill the other ranks once one has failed, so warn only if none failed.
  if (result_.unchecked_processes != 0 && result_.failures.empty()) {
    add_problem(
        fmt::format("{} ended abruptly, so any launch that was still running went unchecked",
                    counted(result_.unchecked_processes, "process", "processes")));
  }
}

std::string CaptureSummary::text() const {
  return "ptxstep: " + printable(join(lines_, "\nptxstep: ")) + '\n';
}

Json CaptureSummary::json() const {
  const std::vector<Failure>& failures = result_.failures;
  std::vector<Finding> findings = report_.findings();
  for (const Birthplace& place : result_.birthplaces) {
    findings.push_back(place.finding);
  }
  const bool has_failed = !failures.empty() || !result_.birthplaces.empty();
  Json json{
      {"status", to_string(has_failed ? Status::Fault : report_.status())},
      {"findings", findings},
      {"snapshots", std::vector<std::string>(result_.snapshots.begin(), result_.snapshots.end())}};
  json[result_.status.signal == 0 ? "exit_status" : "signal"] =
      std::max(result_.status.code, result_.status.signal);
  for (const Failure& failure : failures) {
    for (const Suspect& suspect : failure.suspects) {
      json["suspects"].push_back({{"kernel", display_name(suspect.kernel)},
                                  {"sequence", suspect.sequence},
                                  {"call_site", suspect.call_site},
                                  {"fails_again", suspect.fails_again}});
    }
  }
  if (!failures.empty() && !failures.front().snapshot.empty()) {
    json["first_to_fail"] = failures.front().snapshot.string();
    json["memory"] = memory_time_names.name(failures.front().memory);
  }
  set_if_present(json, "rerun", rerun_);
  set_if_present(json, "rerun_for_history", rerun_for_history_);
  set_if_present(json, "problems", report_.problems);
  set_if_present(json, "next", report_.next_command);
  return json;
}

}  // namespace ptxstep
