#include "snapshot/format/cut_record.hpp"

#include "snapshot/model/cut.hpp"

namespace ptxstep {
namespace {

/// An older reader that ignores cuts sees this gap, and so reports no difference or fix as proven.
constexpr std::string_view gap_for_older_readers = "the blocks and bytes that shrink cut";

template <typename Start>
void set_ranges(Json& record, const char* key, const RangeSet& set) {
  for (const ByteRange& range : set.ranges()) {
    record[key].push_back(Json::array({Start{range.begin}, range.size()}));
  }
}

RangeSet ranges_from(const Json& record, const char* key, std::uint64_t limit) {
  std::vector<ByteRange> ranges;
  for (const Json& pair : record.value(key, std::vector<Json>{})) {
    const Json& start = pair.at(0);
    const std::uint64_t begin =
        start.is_string() ? start.get<DeviceAddress>().value : unsigned_from(start);
    const std::uint64_t size = unsigned_from(pair.at(1));
    if (!fits_within(begin, size, limit)) {
      throw InputError(R"(a range in the cut's "{}" is impossible)", key);
    }
    ranges.push_back({begin, begin + size});
  }
  return RangeSet(std::move(ranges));
}

}  // namespace

void add_cut_to_record(const Launch& launch, Json& record) {
  if (!launch.cut) {
    return;
  }
  const Cut& cut = *launch.cut;
  Json keys{{"all_blocks_may_run", cut.may_run_all_blocks},
            {"check", cut.needs_checkers},
            {"seed", cut.seed}};
  set_if_present(keys, "timeout", cut.timeout_seconds);
  set_ranges<std::uint64_t>(keys, "blocks", cut.blocks);
  set_ranges<DeviceAddress>(keys, "removed", cut.removed);
  set_ranges<DeviceAddress>(keys, "ignored", cut.ignored);
  set_ranges<DeviceAddress>(keys, "unwritten", cut.unwritten);
  set_ranges<std::uint64_t>(keys, "replaced_parameters", cut.replaced_parameters);
  record["gaps"].push_back(gap_for_older_readers);
  record["cut"] = std::move(keys);
}

void read_cut_from_record(const Json& record, Launch& launch) {
  if (!record.contains("cut")) {
    return;
  }
  const Json& keys = record.at("cut");
  Cut cut{.blocks = ranges_from(keys, "blocks", launch.shape.grid.volume()),
          .may_run_all_blocks = keys.at("all_blocks_may_run"),
          .removed = ranges_from(keys, "removed", UINT64_MAX),
          .ignored = ranges_from(keys, "ignored", UINT64_MAX),
          .unwritten = ranges_from(keys, "unwritten", UINT64_MAX),
          .replaced_parameters =
              ranges_from(keys, "replaced_parameters", launch.parameter_bytes.size()),
          .needs_checkers = keys.at("check"),
          .seed = unsigned_from(keys.at("seed"))};
  get_if_present(keys, "timeout", cut.timeout_seconds);
  constexpr double max_seconds = 1e9;
  const double seconds = cut.timeout_seconds.value_or(0);
  if (cut.blocks.size() > max_kept_blocks || seconds < 0 || seconds > max_seconds) {
    throw InputError("the cut keeps too many blocks, or has an impossible timeout");
  }
  std::erase(launch.gaps, gap_for_older_readers);
  launch.cut = std::make_shared<const Cut>(std::move(cut));
}

}  // namespace ptxstep
