#include "snapshot/model/cut.hpp"

#include "base/text.hpp"

namespace ptxstep {

std::uint64_t block_number(const Dim3& block, const Dim3& grid) {
  return block.x + grid.x * (block.y + std::uint64_t{grid.y} * block.z);
}

Dim3 block_at(std::uint64_t number, const Dim3& grid) {
  return {static_cast<std::uint32_t>(number % grid.x),
          static_cast<std::uint32_t>(number / grid.x % grid.y),
          static_cast<std::uint32_t>(number / grid.x / grid.y)};
}

std::vector<Dim3> kept_blocks(const Launch& launch) {
  std::vector<Dim3> blocks;
  if (launch.cut) {
    for (const ByteRange& range : launch.cut->blocks.ranges()) {
      for (std::uint64_t number = range.begin; number < range.end; ++number) {
        blocks.push_back(block_at(number, launch.shape.grid));
      }
    }
  }
  return blocks;
}

std::string describe_kept_blocks(const Launch& launch) {
  constexpr std::uint64_t max_named = 4;
  const std::uint64_t all = launch.shape.grid.volume();
  const std::uint64_t count = launch.cut ? launch.cut->blocks.size() : 0;
  if (count == 0) {
    return all == 1 ? "its one block" : fmt::format("all {} blocks", all);
  }
  if (count > max_named) {
    return fmt::format("{} of {} blocks", count, all);
  }
  std::vector<std::string> names;
  for (const Dim3& block : kept_blocks(launch)) {
    names.push_back(to_string(block));
  }
  return fmt::format("block{} {} of {}", count == 1 ? "" : "s", join(names, ", "), all);
}

RangeSet addresses_of(const Buffer& buffer) {
  return {buffer.address.value, buffer.address.value + buffer.size()};
}

RangeSet addresses_of(const Launch& launch) {
  std::vector<ByteRange> ranges;
  ranges.reserve(launch.buffers.size());
  for (const Buffer& buffer : launch.buffers) {
    ranges.push_back({buffer.address.value, buffer.address.value + buffer.size()});
  }
  return RangeSet(std::move(ranges));
}

std::vector<ByteRange> offsets_in(const Buffer& buffer, const RangeSet& addresses) {
  std::vector<ByteRange> offsets = (addresses & addresses_of(buffer)).ranges();
  for (ByteRange& range : offsets) {
    range = {range.begin - buffer.address.value, range.end - buffer.address.value};
  }
  return offsets;
}

bool holds_stand_ins(const Launch& launch, std::size_t buffer, const Outcome* outcome) {
  if (!launch.cut) {
    return false;
  }
  const Cut& cut = *launch.cut;
  const RangeSet replaced = outcome != nullptr ? cut.removed | cut.ignored : cut.removed;
  const bool ran_otherwise =
      !cut.blocks.is_empty() || !cut.removed.is_empty() || !cut.replaced_parameters.is_empty();
  return !(replaced & addresses_of(launch.buffers[buffer])).is_empty() ||
         (ran_otherwise && outcome != nullptr && outcome->changed.contains(buffer));
}

bool is_replaced_parameter(const Launch& launch, std::uint32_t position) {
  return launch.cut && launch.cut->replaced_parameters.contains(position);
}

void drop_ignored_writes(const Launch& launch, Outcome& outcome) {
  if (!launch.cut || launch.cut->ignored.is_empty()) {
    return;
  }
  for (const auto& [place, after] : std::exchange(outcome.changed, {})) {
    const Buffer& buffer = launch.buffers[place];
    outcome.set_contents(
        launch, place, overlay(after, buffer.contents, launch.cut->ignored, buffer.address.value));
  }
}

}  // namespace ptxstep
