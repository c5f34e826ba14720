#include "replay/show/show_buffer.hpp"

#include <ostream>
#include <set>

#include "base/text.hpp"
#include "harness/model/json.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/show/show_launch.hpp"

namespace ptxstep {
namespace {

struct FoundBuffer {
  std::size_t number = 0;
  RecordedLaunch recorded;
  BufferOffset place;
};

FoundBuffer find_in_launches(const Snapshot& snapshot, const std::string& name,
                             const ShowBufferOptions& options) {
  const std::size_t first = options.launches.first;
  const std::size_t end = options.launches.end_within(snapshot.size());
  std::set<std::string> names;
  for (std::size_t step = first; step < end; ++step) {
    const std::size_t number = options.before ? step : end - 1 - (step - first);
    RecordedLaunch recorded = snapshot.at(number);
    if (const auto place = find_named_buffer(recorded.launch, name)) {
      return {number, std::move(recorded), *place};
    }
    for (const Buffer& buffer : recorded.launch.buffers) {
      names.insert(buffer.name);
    }
  }
  const std::vector<std::string> known(names.begin(), names.end());
  const std::string hint = did_you_mean(name, known);
  throw InputError("{}: {} no buffer '{}'{} {}", snapshot.name(),
                   end - first == 1 ? fmt::format("launch {} has", first) : "it has", name,
                   hint.empty() ? "." : hint,
                   known.empty()
                       ? "There are none."
                       : fmt::format("The buffers are {}.", join_at_most(known, ", ", 20)));
}

std::vector<TypedView> views_to_show(const FoundBuffer& found, const std::string& name,
                                     const Blob& contents, const ViewChoices& choices) {
  const std::uint64_t offset = found.place.offset;
  if (choices.unnamed) {
    return {{view_from_offset(*choices.unnamed, offset, name), TypeOrigin::Option}};
  }
  std::vector<TypedView> views =
      views_of(found.recorded.launch, found.place.buffer, contents, choices);
  if (name == found.recorded.launch.buffers[found.place.buffer].name ||
      views.front().origin == TypeOrigin::Option || (offset == 0 && views.size() == 1)) {
    return views;
  }
  // A pointer was named, so show the array that starts there.
  while (views.size() > 1 && views.back().view.offset * size_of(views.back().view.type) > offset) {
    views.pop_back();
  }
  const View& whole = views.back().view;
  View view = view_from_offset(plain_view(whole.type), offset, name);
  if (views.back().origin != TypeOrigin::Spec && whole.length) {
    view.length = whole.offset + *whole.length - view.offset;
  }
  return {{view, views.back().origin}};
}

}  // namespace

void show_buffer(std::ostream& out, const Snapshot& snapshot, const std::string& name,
                 const ShowBufferOptions& options) {
  const FoundBuffer found = find_in_launches(snapshot, name, options);
  const Launch& launch = found.recorded.launch;
  const std::optional<Outcome>& recorded_outcome = found.recorded.outcome;
  if (!options.before && (!recorded_outcome || recorded_outcome->fault)) {
    throw InputError("{}: launch {} left no outputs ({}); --launch {} --before shows its inputs",
                     snapshot.name(), found.number, outcome_word(found.recorded), found.number);
  }
  const Outcome* outcome = options.before ? nullptr : &*recorded_outcome;
  const Blob& contents = outcome ? outcome->contents_after(launch, found.place.buffer)
                                 : launch.buffers[found.place.buffer].contents;
  const std::vector<TypedView> views = views_to_show(found, name, contents, options.views);
  if (views.size() > 1 && options.format != PrintFormat::Text) {
    throw InputError(
        "{} holds arrays of several types; choose one with --as, or name it by its parameter, as "
        "argN",
        name);
  }

  for (const TypedView& typed : views) {
    const BoundView bound(typed.view, name, contents, index_buffer_lookup(launch, outcome));
    const std::string moment =
        fmt::format("{} launch {}", options.before ? "before" : "after", found.number);
    if (options.format == PrintFormat::JsonObject) {
      std::string head = dump_json({{"status", "ok"},
                                    {"findings", Json::array()},
                                    {"buffer", name},
                                    {"launch", found.number},
                                    {"before", options.before},
                                    {"type_from", to_string(typed.origin)}});
      head.pop_back();
      // The values are streamed, since they may not fit in memory.
      out << head << R"(,"contents":)";
    } else if (options.format == PrintFormat::Text) {
      out << printable(typed.origin <= TypeOrigin::Spec
                           ? moment
                           : fmt::format("{}, as {}", moment, describe(typed)))
          << '\n';
    } else if (typed.origin == TypeOrigin::Guess) {
      fmt::print(stderr, "ptxstep: {} is read as {}\n", printable(name), describe(typed));
    }
    print_view(out, bound, options.format,
               {.all = options.all, .variable = options.matlab_variable});
    out << (options.format == PrintFormat::JsonObject ? "}\n" : "");
  }
}

}  // namespace ptxstep
