#include "investigate/shrink/blocks.hpp"

#include "harness/launch/module_facts.hpp"
#include "investigate/shrink/bisect.hpp"
#include "replay/cut/data.hpp"

namespace ptxstep::shrink {
namespace {

/// Each trial may add one range of blocks, and on a GPU every thread must test every range.
constexpr std::uint64_t max_block_trials = 96;

RangeSet in_whole_clusters(const Launch& launch, const RangeSet& blocks) {
  const auto required = ModuleFacts::of(launch.code)->kernel(launch.kernel).required_cluster;
  const Dim3 cluster = launch.shape.cluster.value_or(required.value_or(Dim3{}));
  if (cluster.volume() == 1) {
    return blocks;
  }
  std::vector<ByteRange> numbers;
  for (const Dim3& block : kept_blocks(with_blocks(launch, blocks))) {
    for (std::uint64_t rank = 0; rank < cluster.volume(); ++rank) {
      const Dim3 within = block_at(rank, cluster);
      const std::uint64_t number = block_number(
          {block.x - block.x % cluster.x + within.x, block.y - block.y % cluster.y + within.y,
           block.z - block.z % cluster.z + within.z},
          launch.shape.grid);
      numbers.push_back({number, number + 1});
    }
  }
  return RangeSet(std::move(numbers));
}

}  // namespace

Launch cut_blocks(const Launch& launch, Trials& trials) {
  const Dim3& grid = launch.shape.grid;
  // A cooperative launch needs all of its blocks to reach the grid-wide barrier.
  if (launch.shape.cooperative || grid.volume() == 1) {
    return launch;
  }
  RangeSet kept = launch.cut->blocks.is_empty() ? RangeSet(0, grid.volume()) : launch.cut->blocks;
  const auto try_keeping = [&](const RangeSet& blocks) {
    const bool passes = !blocks.is_empty() && blocks.size() <= max_kept_blocks &&
                        trials.passes(with_blocks(launch, blocks));
    kept = passes ? blocks : kept;
    return passes;
  };
  const Goal& goal = trials.goal();
  const RangeSet named =
      goal.finding && !goal.before ? blocks_named_by(*goal.finding, grid) & kept : RangeSet();
  if (!try_keeping(named)) {
    // Blocks start in order, so later ones seldom matter.
    if (!named.is_empty()) {
      try_keeping(kept & RangeSet(0, named.ranges().back().end));
    }
    std::uint64_t tried = 0;
    bisect(kept - named,
           {.try_removing = [&](const RangeSet& part) { return try_keeping(kept - part); },
            .split = [](const RangeSet& part) { return halves_of(part, 1); },
            .must_stop = [&] { return ++tried > max_block_trials || trials.is_spent(); }});
  }
  const RangeSet whole = in_whole_clusters(launch, kept);
  return whole.size() <= max_kept_blocks ? with_blocks(launch, whole) : launch;
}

}  // namespace ptxstep::shrink
