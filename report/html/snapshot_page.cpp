#include "report/html/snapshot_page.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/views/tensor_view.hpp"
#include "report/render/site_text.hpp"
#include "report/show/show_launch.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep {
namespace {

/// Returns null if the inputs are to be drawn: on request, or because the launch left no outputs.
const Outcome* outcome_to_draw(const RecordedLaunch& recorded, const ShowBufferOptions& options) {
  return !options.before && recorded.outcome && !recorded.outcome->fault ? &*recorded.outcome
                                                                         : nullptr;
}

const Blob& contents_to_draw(const Launch& launch, const Outcome* outcome, std::size_t index) {
  return outcome != nullptr ? outcome->contents_after(launch, index)
                            : launch.buffers[index].contents;
}

/// `bound` is a view of the contents to draw, and `before` is what they were before the launch.
html::PageBuffer recorded_array(const BoundView& bound, const Blob& before, const std::string& form,
                                const Outcome* outcome) {
  const Blob& contents = bound.contents();
  const bool is_changed = contents != before;
  const char* unchanged = outcome != nullptr ? "unchanged" : "before the launch";
  html::PageBuffer shown{{{"name", bound.buffer_name()},
                          {"view", form},
                          {"state", is_changed ? "changed" : unchanged},
                          {"is_before", outcome == nullptr}}};
  if (bound.element_count() == 0) {
    return shown;
  }
  shown.maps.push_back(html::map_of_values(is_changed ? "Values after" : "Values", bound));
  if (is_changed) {
    shown.maps.push_back(
        {"What changed",
         html::MapKind::Differences,
         std::make_shared<const KeptContents>(KeptContents{bound.over(before), contents}),
         {"before", "after"}});
  }
  return shown;
}

html::PageBuffer recorded_buffer(const Launch& launch, const Outcome* outcome, std::size_t index,
                                 const TypedView& typed) {
  const Buffer& buffer = launch.buffers[index];
  const BoundView bound(typed.view, buffer.name, contents_to_draw(launch, outcome, index),
                        index_buffer_lookup(launch, outcome));
  html::PageBuffer shown = recorded_array(bound, buffer.contents, describe(typed), outcome);
  shown.is_asked_for = typed.origin == TypeOrigin::Option;
  return shown;
}

/// A broadcast dimension is drawn once.
html::PageBuffer recorded_tensor(const Launch& launch, const Outcome* outcome, std::size_t index,
                                 const Tensor& tensor) {
  const Buffer& buffer = launch.buffers[index];
  const Tensor drawn = without_broadcast(tensor);
  const Blob& contents = contents_to_draw(launch, outcome, index);
  const Blob before = gather_elements(drawn, buffer.address, buffer.contents);
  const BoundView bound(
      view_of_elements(drawn.type, drawn.shape), tensor.name,
      contents == buffer.contents ? before : gather_elements(drawn, buffer.address, contents), {});
  return recorded_array(bound, before, describe_shape(tensor), outcome);
}

/// The buffers that the launch changed come first.
std::vector<html::PageBuffer> recorded_buffers(const Launch& launch, const Outcome* outcome,
                                               const ViewChoices& choices) {
  std::vector<html::PageBuffer> changed;
  std::vector<html::PageBuffer> unchanged;
  LaunchViews views(launch, choices);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    const Blob& contents = contents_to_draw(launch, outcome, i);
    std::vector<html::PageBuffer>& buffers = contents != buffer.contents ? changed : unchanged;
    const std::vector<TypedView> typed_views = views.of(i, contents);
    const std::vector<const Tensor*> tensors = tensors_in(launch, buffer);
    if (is_margin(buffer) ||
        (!tensors.empty() && typed_views.front().origin != TypeOrigin::Option)) {
      for (const Tensor* tensor : tensors) {
        buffers.push_back(recorded_tensor(launch, outcome, i, *tensor));
      }
      continue;
    }
    for (const TypedView& typed : typed_views) {
      try {
        buffers.push_back(recorded_buffer(launch, outcome, i, typed));
      } catch (const InputError& error) {
        // Bad sparse indices may be the very thing that the reader is looking for.
        buffers.push_back(
            recorded_buffer(launch, outcome, i, {plain_view(typed.view.type), typed.origin}));
        buffers.back().facts["problem"] = error.what();
      }
    }
  }
  std::ranges::move(unchanged, std::back_inserter(changed));
  return changed;
}

Json table_for_page(LaunchTables::Rows rows) {
  constexpr std::size_t max_rows = 100;
  if (const std::size_t count = rows.size(); count > max_rows) {
    rows.resize(max_rows);
    rows.push_back({fmt::format("and {} more", count - max_rows)});
  }
  return rows;
}

html::LaunchDetails details_of_recording(const RecordedLaunch& recorded,
                                         const ViewChoices& choices) {
  html::LaunchDetails details{.findings = recorded_findings(recorded)};
  if (recorded.outcome && recorded.outcome->lists_fault()) {
    details.findings.pop_back();
  }
  details.code.first = recorded.launch.code;
  const LaunchTables tables = launch_tables(recorded, choices);
  details.facts = {{"kernel", display_name(recorded.launch.kernel)},
                   {"configuration", table_for_page(tables.configuration)},
                   {"parameters", table_for_page(tables.parameters)},
                   {"memory", table_for_page(tables.buffers)}};
  if (recorded.launch.op) {
    add_site_keys(details.facts, recorded.launch.op->site);
    details.facts["tensors"] = table_for_page(tables.tensors);
  }
  if (!recorded.launch.gaps.empty()) {
    details.facts["problem"] = "the snapshot lacks " + join(recorded.launch.gaps, ", ");
  }
  if (recorded.outcome) {
    set_if_present(details.facts, "notes", recorded.outcome->notes);
    set_if_present(details.facts, "printed", recorded.outcome->printed);
  }
  set_if_present(details.facts, "log", join(recorded.provenance.log, "\n"));
  return details;
}

class RecordingLister {
 public:
  explicit RecordingLister(html::Page& page) : page_(page) {}

  void add(std::size_t number, const RecordedLaunch& recorded) {
    using html::Precedence;
    const std::string changed = describe_changed_buffers(recorded);
    html::LaunchRow row{.number = number,
                        .kernel = recorded.launch.op ? name_operator(recorded.launch.op->site)
                                                     : display_name(recorded.launch.kernel),
                        .verdict = std::string(outcome_word(recorded)),
                        .tone = "plain",
                        .remark = changed.empty() ? "" : "changed " + changed,
                        .has_details = true};
    if (!recorded.outcome || !recorded.launch.gaps.empty()) {
      row.tone = "caution";
      row.precedence = Precedence::NotChecked;
    }
    incomplete_ += recorded.launch.gaps.empty() ? 0 : 1;
    if (const std::vector<Finding> findings = recorded_findings(recorded); !findings.empty()) {
      row.tone = "bad";
      row.precedence = at_fault_++ == 0 ? Precedence::FirstCause : Precedence::Wrong;
      if (row.precedence == Precedence::FirstCause) {
        set_cause(findings.front(), number, display_name(recorded.launch.kernel));
      }
    }
    page_.launches.push_back(std::move(row));
  }

  /// Returns the text that follows the count of launches in the headline.
  std::string finish() {
    if (incomplete_ != 0) {
      page_.problems.push_back(fmt::format("the snapshot lacks some of what {} may use",
                                           counted(incomplete_, "launch", "launches")));
    }
    return at_fault_ == 0 ? "" : fmt::format(", {} at fault", at_fault_);
  }

 private:
  void set_cause(const Finding& finding, std::size_t number, const std::string& kernel) {
    page_.verdict.update({{"status", "recorded fault"}, {"tone", "bad"}});
    Json& cause = page_.verdict["cause"] = {{"kind", to_string(finding.kind)},
                                            {"message", finding.message},
                                            {"launch", number},
                                            {"kernel", kernel}};
    add_site_keys(cause, finding.site);
    set_if_present(cause, "file", finding.file);
    set_if_present(cause, "line", finding.line);
  }

  html::Page& page_;
  std::uint64_t at_fault_ = 0;
  std::uint64_t incomplete_ = 0;
};

std::string add_one_buffer(html::Page& page, const Snapshot& snapshot, const std::string& name,
                           const ShowBufferOptions& options) {
  const FoundBuffer found = find_buffer_to_show(snapshot, name, options);
  html::LaunchDetails details = details_of_recording(found.recorded, options.views);
  const Launch& launch = found.recorded.launch;
  const Outcome* outcome = outcome_to_draw(found.recorded, options);
  const Blob& contents = contents_to_draw(launch, outcome, found.place.buffer);
  if (const Tensor* tensor = tensor_of_found(found, name, options.views)) {
    details.buffers.push_back(recorded_tensor(launch, outcome, found.place.buffer, *tensor));
  } else {
    for (const TypedView& typed : views_of_found(found, name, contents, options.views)) {
      details.buffers.push_back(recorded_buffer(launch, outcome, found.place.buffer, typed));
    }
  }
  page.details_of = [details](std::size_t) { return details; };
  RecordingLister lister(page);
  lister.add(found.number, found.recorded);
  lister.finish();
  return fmt::format("{} {} launch {}", name, options.before ? "before" : "after", found.number);
}

std::string add_all_launches(html::Page& page, const Snapshot& snapshot,
                             const ShowBufferOptions& options) {
  RecordingLister lister(page);
  for (std::size_t n = options.launches.first; n < options.launches.end_within(snapshot.size());
       ++n) {
    lister.add(n, snapshot.at(n));
  }
  page.details_of = [&](std::size_t place) {
    const RecordedLaunch recorded = snapshot.at(options.launches.first + place);
    html::LaunchDetails details = details_of_recording(recorded, options.views);
    details.buffers =
        recorded_buffers(recorded.launch, outcome_to_draw(recorded, options), options.views);
    return details;
  };
  const std::size_t listed = page.launches.size();
  return (listed == snapshot.size() ? "" : fmt::format("{} of ", listed)) +
         counted(snapshot.size(), "launch", "launches") + lister.finish();
}

}  // namespace

html::Page snapshot_page(const Snapshot& snapshot, const std::optional<std::string>& buffer,
                         const ShowBufferOptions& options) {
  html::Page page{
      .verdict = {{"status", "snapshot"},
                  {"tone", "plain"},
                  {"about", fmt::format("Recorded {}. Nothing was run or compared here.",
                                        describe_origin(snapshot.origin(), " "))}},
      .text = launch_list_text(snapshot, options.launches, false),
      .problems = snapshot.notes(),
      .notes = snapshot.remarks()};
  if (!snapshot.is_finished()) {
    page.problems.push_back(snapshot.unfinished_message());
    page.text.insert(0, page.problems.back() + "\n");
  }
  const std::string contents = buffer ? add_one_buffer(page, snapshot, *buffer, options)
                                      : add_all_launches(page, snapshot, options);
  page.verdict["headline"] = contents;
  return page;
}

}  // namespace ptxstep
