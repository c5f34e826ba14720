#include "replay/diff/references.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/diff/diff.hpp"
#include "replay/diff/reference_array.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {
namespace {

/// Whether the launch starts with the buffer as `earlier` left it, and does not change it.
bool only_carries_on(const FoundBuffer& earlier, const Launch& launch,
                     const std::optional<Outcome>& outcome, BufferOffset place) {
  const RecordedLaunch& before = earlier.recorded;
  const Buffer& buffer = launch.buffers[place.buffer];
  return outcome && !outcome->fault && !outcome->changed.contains(place.buffer) && before.outcome &&
         before.launch.buffers[earlier.place.buffer].name == buffer.name &&
         earlier.place.offset == place.offset &&
         before.outcome->contents_after(before.launch, earlier.place.buffer) == buffer.contents;
}

/// Says why the buffer cannot be compared with a reference, or is empty if it can.
std::string why_no_result(const FoundBuffer& found) {
  const std::optional<Outcome>& outcome = found.recorded.outcome;
  if (!outcome || outcome->fault) {
    return "the launch left no outputs";
  }
  if (outcome->extent != Outcome::Extent::Whole) {
    return "only some blocks ran";
  }
  if (holds_stand_ins(found.recorded.launch, found.place.buffer, &*outcome)) {
    return "the snapshot was shrunk, so stand-ins replace some of the program's values";
  }
  return {};
}

Finding difference_from_reference(const BufferReport& buffer) {
  const Comparison& figures = buffer.comparison;
  const ElementDifference& first = *figures.first;
  Finding finding{
      .kind = FindingKind::Difference,
      .message = fmt::format(
          "{} of {} of {} differ{} from {}, first {}: it is {}, and should be {}", figures.count,
          counted(figures.elements, "element"), name_of(buffer), figures.count == 1 ? "s" : "",
          buffer.reference, describe_first(buffer), first.b, first.a),
      .cause = "reference"};
  locate_difference(finding, buffer);
  return finding;
}

}  // namespace

References::References(const std::vector<Reference>& references, CompareOptions options)
    : options_(std::move(options)) {
  for (const Reference& reference : references) {
    targets_.push_back({reference});
  }
}

void References::observe(std::size_t number, const RecordedLaunch& recorded) {
  for (Target& target : targets_) {
    const auto place = find_named_buffer(recorded.launch, target.reference.name);
    if (place && !(target.found &&
                   only_carries_on(*target.found, recorded.launch, recorded.outcome, *place))) {
      target.found = {number, recorded, *place};
    }
  }
}

void References::observe(const Snapshot& snapshot, LaunchRange launches) {
  const std::size_t end = is_empty() ? 0 : launches.end_within(snapshot.size());
  for (std::size_t number = launches.first; number < end; ++number) {
    observe(number, snapshot.at(number));
  }
  for (const Target& target : targets_) {
    if (!target.found) {
      // This call throws an error that lists the buffers' names.
      find_in_launches(snapshot, target.reference.name, launches, false);
    }
  }
  check();
}

void References::check() const {
  for (const auto& [reference, found] : targets_) {
    if (!found) {
      throw InputError("{}={}: there is no buffer '{}'", reference.name, reference.file.string(),
                       reference.name);
    }
    const ReferenceArray checked(reference, *found, options_.views);
  }
}

void References::await_replay() {
  for (Target& target : targets_) {
    target.found->recorded.outcome.reset();
  }
}

RecordedLaunch References::take_over(std::size_t number, RecordedLaunch recorded,
                                     const Launch& launch, const Outcome& replayed) {
  for (auto& [reference, found] : targets_) {
    if (found->number != number) {
      continue;
    }
    found->recorded = {launch, replayed};
    if (why_no_result(*found).empty() && recorded.outcome && !recorded.outcome->fault) {
      const std::size_t buffer = found->place.buffer;
      const Blob agreeing =
          ReferenceArray(reference, *found, options_.views)
              .with_result_in(recorded.outcome->contents_after(recorded.launch, buffer));
      recorded.outcome->changed.erase(buffer);
      recorded.outcome->set_contents(recorded.launch, buffer, agreeing);
    }
  }
  return recorded;
}

void References::compare_in(LaunchReport& report, const Target& target) const {
  const auto& [name, file, key] = target.reference;
  const ReferenceArray array(target.reference, *target.found, options_.views);
  const BoundView expected = array.result().over(array.expected());
  BufferReport buffer{.name = name,
                      .other_name = name,
                      .typed = array.typed(),
                      .comparison = compare(expected, array.result(), options_.tolerance),
                      .written = true,
                      .reference = file};
  if (options_.keeps_contents) {
    buffer.contents = std::make_shared<const KeptContents>(
        KeptContents{expected, array.result().contents(), {}, options_.tolerance});
  }
  if (const std::optional<Tensor>& tensor = array.tensor()) {
    const Buffer& holder = target.found->recorded.launch.buffers[target.found->place.buffer];
    buffer.name = buffer.other_name = holder.name;
    set_compared_tensor(buffer, {*tensor, *tensor}, tensor->shape, holder.address);
  }
  const Comparison& figures = buffer.comparison;
  const bool was_clean = report.findings.empty() && report.verdict != Verdict::NotChecked;
  if (figures.count != 0) {
    report.add(difference_from_reference(buffer));
    report.verdict = was_clean ? Verdict::Differs : report.verdict;
  } else if (figures.tolerated != 0) {
    report.notes.push_back(
        fmt::format("{} differs from {} within the tolerance, by at most {:.4g} ({} ULP)", name,
                    buffer.reference, figures.max_absolute, figures.max_ulp));
    report.verdict = was_clean ? Verdict::WithinTolerance : report.verdict;
  } else {
    report.notes.push_back(fmt::format("{} is the same as {}", name, buffer.reference));
    report.verdict = report.verdict == Verdict::Ran ? Verdict::Same : report.verdict;
    return;
  }
  report.buffers.push_back(std::move(buffer));
}

void References::compare_in(Report& report) const {
  for (const Target& target : targets_) {
    const std::string reason =
        target.found ? why_no_result(*target.found) : "no launch that has it ran";
    if (reason.empty()) {
      compare_in(*std::ranges::find(report.launches, target.found->number, &LaunchReport::launch),
                 target);
    } else {
      report.problems.push_back(fmt::format("{} was not compared with {}: {}",
                                            target.reference.name, target.reference.file.string(),
                                            reason));
    }
  }
}

Report References::diff(const Snapshot& snapshot, LaunchRange launches) {
  check_view_choices({.named = options_.views.named}, snapshot, checked_range(snapshot, launches));
  observe(snapshot, launches);
  // A fault ends a recording, and with it whatever would have written the buffers afterwards.
  std::set<std::size_t> numbers;
  const std::size_t last = launches.end_within(snapshot.size()) - 1;
  if (const auto outcome = snapshot.at(last).outcome; outcome && outcome->fault) {
    numbers.insert(last);
  }
  for (const Target& target : targets_) {
    numbers.insert(target.found->number);
  }
  Report report{.side_a = "the reference", .side_b = snapshot.name()};
  for (const std::size_t number : numbers) {
    const RecordedLaunch recorded = snapshot.at(number);
    LaunchReport& launch =
        report.launches.emplace_back(begin_launch_report(number, recorded.launch));
    if (recorded.outcome && recorded.outcome->fault) {
      launch.add(*recorded.outcome->fault);
      launch.verdict = Verdict::Faulted;
    }
  }
  compare_in(report);
  for (LaunchReport& launch : report.launches) {
    launch.verdict = launch.verdict == Verdict::Ran ? Verdict::NotChecked : launch.verdict;
  }
  add_snapshot_caveats(report, snapshot, launches);
  return report;
}

}  // namespace ptxstep
