#include "ptx/debug/checkpoints.hpp"

#include <cmath>

namespace ptxstep::debug {
namespace {

constexpr std::size_t max_checkpoints = 32;
/// About a millisecond of running.
constexpr Time checkpoint_spacing = 20'000;

void put_back_contents(ptx::MappedRegion& region, const Blob& contents) {
  region.roll_back();
  for (const std::uint64_t page : differing_pages(region.contents(), contents)) {
    contents.read(page * page_size,
                  region.bytes(page * page_size, contents.page_length(page), true));
  }
  region.commit();
}

}  // namespace

void Checkpoint::put_back(ptx::ClusterState& live,
                          std::span<ptx::MappedRegion* const> regions) const {
  live.polling_rounds = cluster.polling_rounds;
  for (std::size_t rank = 0; rank < live.blocks.size(); ++rank) {
    ptx::BlockState& block = live.blocks[rank];
    ptx::BlockState saved = cluster.blocks[rank];
    // The scheduler holds pointers to the warps, so they are restored in place.
    std::ranges::move(saved.warps, block.warps.begin());
    saved.warps = std::move(block.warps);
    saved.launch = block.launch;
    saved.tally = block.tally;
    saved.cluster = block.cluster;
    saved.observed = block.observed;
    block = std::move(saved);
    for (ptx::Warp& warp : block.warps) {
      warp.block = &block;
    }
    notes_of(block) = notes[rank];
  }
  for (std::size_t i = 0; i < regions.size(); ++i) {
    put_back_contents(*regions[i], memory[i]);
  }
}

bool Checkpoints::is_due(Time now, Time destination) const {
  if (by_time_.empty()) {
    return true;
  }
  return now - latest(now).first >= checkpoint_spacing &&
         (destination - now < 4 * checkpoint_spacing ||
          std::chrono::steady_clock::now() >= next_affordable_);
}

void Checkpoints::take(Time now, std::uint64_t cluster_number, const ptx::ClusterState& cluster,
                       std::span<ptx::MappedRegion* const> regions) {
  const auto start = std::chrono::steady_clock::now();
  Checkpoint checkpoint{.cluster_number = cluster_number, .cluster = cluster};
  for (const ptx::BlockState& block : cluster.blocks) {
    checkpoint.notes.push_back(notes_of(block));
  }
  for (ptx::MappedRegion* region : regions) {
    region->commit();
    checkpoint.memory.push_back(region->contents());
  }
  by_time_.emplace(now, std::move(checkpoint));
  if (by_time_.size() > max_checkpoints) {
    drop_least_useful(now);
  }
  // Scattered stores make checkpoints costly, so limit them to a fifth of the running time.
  const auto end = std::chrono::steady_clock::now();
  next_affordable_ = end + 4 * (end - start);
}

/// Drops the checkpoint whose loss leaves the smallest gap, relative to its distance from `now`.
void Checkpoints::drop_least_useful(Time now) {
  auto dropped = by_time_.end();
  double minimum = HUGE_VAL;
  for (auto each = std::next(by_time_.begin()); std::next(each) != by_time_.end(); ++each) {
    const Time distance = std::max(now, each->first) - std::min(now, each->first);
    const Time gap = std::next(each)->first - std::prev(each)->first;
    if (const double use = static_cast<double>(gap) / static_cast<double>(distance + 1);
        use < minimum) {
      minimum = use;
      dropped = each;
    }
  }
  by_time_.erase(dropped);
}

}  // namespace ptxstep::debug
