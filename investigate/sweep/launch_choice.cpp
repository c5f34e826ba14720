#include "investigate/sweep/launch_choice.hpp"

#include <memory>
#include <optional>

#include "base/text.hpp"
#include "harness/open_device.hpp"
#include "investigate/sweep/results.hpp"
#include "replay/diff/diff.hpp"

namespace ptxstep::sweep {
namespace {

std::optional<std::string> trouble_with(const RecordedLaunch& recorded, Device& device,
                                        const CompareOptions& options) {
  if (!recorded.outcome || recorded.outcome->fault) {
    return "did not run to its end";
  }
  if (!recorded.outcome->findings.empty()) {
    return "was recorded with a finding";
  }
  Launch launch = recorded.launch;
  std::vector<std::string> notes;
  launch.code = device.adapt(launch.code, notes);
  Results results(recorded.launch, options);
  const std::size_t expected = results.add(*recorded.outcome);
  if (results.add(device.run(launch)) == expected) {
    return std::nullopt;
  }
  return "does not replay as recorded on " + device.info().kind;
}

}  // namespace

std::uint64_t choose_launch(const Snapshot& snapshot, const SweepOptions& options,
                            std::vector<std::string>& notes) {
  if (options.launch) {
    return checked_range(snapshot, {*options.launch, *options.launch}).first;
  }
  if (snapshot.size() == 0) {
    throw InputError("{}: it holds no launches", snapshot.name());
  }
  if (snapshot.size() == 1) {
    return 0;
  }
  const std::unique_ptr<Device> device = open_device(options.device);
  const std::string where = to_string(device->info());
  std::uint64_t unchecked = 0;
  for (std::uint64_t number = 0; number < snapshot.size(); ++number) {
    try {
      if (const auto trouble = trouble_with(snapshot.at(number), *device, options.compare)) {
        notes.push_back(
            fmt::format("of {} launches, this is the first that {}", snapshot.size(), *trouble));
        return number;
      }
    } catch (const UnsupportedError&) {
      ++unchecked;
    }
  }
  throw InputError(
      "{}: it holds {} launches, and {} on {}; choose one with --launch N (`ptxstep show` lists "
      "them)",
      snapshot.name(), snapshot.size(),
      unchecked == 0 ? "each replays as recorded"
                     : fmt::format("none differs, though {} could not be replayed", unchecked),
      where);
}

}  // namespace ptxstep::sweep
