#include "replay/buffers/found_buffer.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "replay/buffers/buffer_lookup.hpp"

namespace ptxstep {

FoundBuffer find_in_launches(const Snapshot& snapshot, const std::string& name,
                             LaunchRange launches, bool before) {
  const std::size_t first = launches.first;
  const std::size_t end = launches.end_within(snapshot.size());
  std::set<std::string> names;
  bool is_unreached = false;
  for (std::size_t step = first; step < end; ++step) {
    const std::size_t number = before ? step : end - 1 - (step - first);
    RecordedLaunch recorded = snapshot.at(number);
    if (const auto place = find_named_buffer(recorded.launch, name)) {
      return {number, std::move(recorded), *place};
    }
    std::ranges::copy(names_of_arrays(recorded.launch), std::inserter(names, names.end()));
    const auto& step_of_launch = recorded.launch.op;
    is_unreached = is_unreached || (step_of_launch && std::ranges::count(step_of_launch->tensors,
                                                                         name, &Tensor::name) != 0);
  }
  if (is_unreached) {
    throw InputError(
        "{}: the tensor '{}' is not held, because {} it", snapshot.name(), name,
        end - first == 1 ? fmt::format("launch {} does not reach", first) : "no launch reaches");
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

const Tensor* tensor_of_found(const FoundBuffer& found, const std::string& name,
                              const ViewChoices& choices) {
  const Launch& launch = found.recorded.launch;
  const bool has_view = choices.unnamed || choices.named.contains(name);
  return has_view ? nullptr : find_named_tensor(launch, name);
}

std::vector<TypedView> views_of_found(const FoundBuffer& found, const std::string& name,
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

}  // namespace ptxstep
