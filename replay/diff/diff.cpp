#include "replay/diff/diff.hpp"

#include <algorithm>
#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/diff/comparison_cache.hpp"
#include "replay/diff/match_launches.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

std::vector<LaunchIdentity> identities_in(const Snapshot& snapshot) {
  std::vector<LaunchIdentity> identities;
  identities.reserve(snapshot.size());
  for (std::size_t i = 0; i < snapshot.size(); ++i) {
    identities.push_back(identity_of(snapshot.at(i).launch));
  }
  return identities;
}

/// Adds one finding that covers all the launches that only `snapshot` has.
void report_extra_launches(Report& report, const Snapshot& snapshot,
                           const std::vector<std::size_t>& extra, const Snapshot& other) {
  // Launches after the end of an unfinished recording are not a difference between the programs.
  if (extra.empty() || (!other.is_finished() && extra.front() >= other.size())) {
    return;
  }
  const LaunchReport first = begin_launch_report(extra.front(), snapshot.at(extra.front()).launch);
  const std::string& kernel = first.kernel;
  report.unmatched.push_back(
      {.message =
           fmt::format("launch {} ({}){} of {} {} no counterpart in {}", extra.front(), kernel,
                       extra.size() == 1 ? "" : fmt::format(" and {} more", extra.size() - 1),
                       snapshot.name(), extra.size() == 1 ? "has" : "have", other.name()),
       .launch = extra.front(),
       .kernel = kernel,
       .site = first.site,
       .count = extra.size(),
       .cause = "unmatched"});
}

bool inputs_already_differed(const LaunchReport& launch) {
  return !launch.prior.empty() && launch.prior.front().cause == Cause::Inputs;
}

/// Throws an InputError that says why the view does not fit the first buffer of its type.
[[noreturn]] void refuse_unnamed_view(const View& view, const Launch& launch) {
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    if (buffer.bounds != Bounds::Margin &&
        views_of(launch, i, buffer.contents).front().view.type == view.type) {
      const BoundView bound(view, buffer.name, buffer.contents,
                            index_buffer_lookup(launch, nullptr));
    }
  }
  throw InputError("--as {}: it fits no buffer; name the one that it is for, as in --as BUFFER={}",
                   to_string(view), to_string(view));
}

}  // namespace

LaunchRange checked_range(const Snapshot& snapshot, LaunchRange launches) {
  const std::uint64_t highest = launches.last == UINT64_MAX ? launches.first : launches.last;
  if (!launches.is_everything() && highest >= snapshot.size()) {
    throw InputError("{}: there is no launch {}: it has {}, numbered from 0", snapshot.name(),
                     highest, counted(snapshot.size(), "launch", "launches"));
  }
  return launches;
}

void check_view_choices(const ViewChoices& choices, const Snapshot& snapshot,
                        LaunchRange launches) {
  std::map<std::string, View> unused = choices.named;
  bool unnamed_is_unused = choices.unnamed && !is_plain(*choices.unnamed);
  std::set<std::string> names;
  for (std::size_t n = launches.first;
       n < snapshot.size() && launches.contains(n) && (unnamed_is_unused || !unused.empty()); ++n) {
    const Launch launch = snapshot.at(n).launch;
    std::erase_if(unused, [&](const auto& choice) {
      return find_named_buffer(launch, choice.first).has_value();
    });
    LaunchViews views(launch, choices);
    for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
      const Buffer& buffer = launch.buffers[i];
      if (buffer.bounds == Bounds::Margin) {
        continue;
      }
      names.insert(buffer.name);
      const TypedView typed = views.of(i, buffer.contents).front();
      if (typed.origin == TypeOrigin::Option) {
        const BoundView bound(typed.view, buffer.name, buffer.contents,
                              index_buffer_lookup(launch, nullptr));
        unnamed_is_unused = unnamed_is_unused && typed.view != choices.unnamed;
      }
    }
  }
  if (!unused.empty()) {
    const std::string& name = unused.begin()->first;
    throw InputError("--as {}=…: {} has no buffer '{}'{}", name, snapshot.name(), name,
                     did_you_mean(name, {names.begin(), names.end()}));
  }
  if (unnamed_is_unused && snapshot.size() != 0) {
    refuse_unnamed_view(*choices.unnamed, snapshot.at(launches.first).launch);
  }
}

void add_snapshot_caveats(Report& report, const Snapshot& snapshot, LaunchRange launches) {
  // Launches that were asked for by number are checked in full, whatever else is missing.
  std::vector<std::string>& caveats = launches.last == UINT64_MAX ? report.problems : report.notes;
  for (const std::string& note : snapshot.notes()) {
    caveats.push_back(fmt::format("{}: {}", snapshot.name(), note));
  }
  for (const std::string& remark : snapshot.remarks()) {
    report.notes.push_back(fmt::format("{}: {}", snapshot.name(), remark));
  }
  if (!snapshot.is_finished()) {
    caveats.push_back(snapshot.unfinished_message());
  } else if (snapshot.size() == 0) {
    caveats.push_back(
        fmt::format("{}: it holds no launches{}", snapshot.name(),
                    snapshot.fingerprint_batches() == 0 ? "" : ", only fingerprints for `diff`"));
  }
}

void add_caveats_of_both(Report& report, const Snapshot& a, const Snapshot& b,
                         LaunchRange launches) {
  add_snapshot_caveats(report, a, launches);
  add_snapshot_caveats(report, b, launches);
  const std::string device_a = to_string(a.origin().device);
  if (const std::string device_b = to_string(b.origin().device); device_a != device_b) {
    report.notes.push_back(fmt::format("{} ran on {}, and {} on {}", report.side_a, device_a,
                                       report.side_b, device_b));
  }
}

Report diff_snapshots(const Snapshot& a, const Snapshot& b, const CompareOptions& options,
                      LaunchRange launches) {
  Progress progress("comparing", a.size(), "launches");
  check_view_choices(options.views, a, checked_range(a, launches));
  Report report{.side_a = a.name(), .side_b = b.name()};
  std::vector<std::size_t> only_in_a;
  std::vector<std::size_t> only_in_b;
  bool any_differs = false;
  ComparisonCache cache;
  KeptContentsLimit limit;
  for (const LaunchPair& pair : match_launches(identities_in(a), identities_in(b))) {
    progress.advance(pair.a ? 1 : 0);
    if (pair.a ? !launches.contains(*pair.a) : !launches.is_everything()) {
      continue;
    }
    if (!pair.a || !pair.b) {
      (pair.a ? only_in_a : only_in_b).push_back(pair.a ? *pair.a : *pair.b);
      continue;
    }
    const RecordedLaunch of_a = a.at(*pair.a);
    const RecordedLaunch of_b = b.at(*pair.b);
    LaunchReport& launch = report.launches.emplace_back(compare_launches(
        *pair.a, {of_a.launch, of_a.outcome, a.origin().device, report.side_a},
        {of_b.launch, of_b.outcome, b.origin().device, report.side_b}, options, cache));
    limit.apply(launch);
    if (pair.a != pair.b) {
      launch.other_launch = pair.b;
    }
    if (launch.verdict == Verdict::Differs && !std::exchange(any_differs, true)) {
      report.unmatched_come_first =
          inputs_already_differed(launch) && only_in_a.size() + only_in_b.size() != 0;
    }
  }
  report_extra_launches(report, a, only_in_a, b);
  report_extra_launches(report, b, only_in_b, a);
  add_caveats_of_both(report, a, b, launches);
  return report;
}

}  // namespace ptxstep
