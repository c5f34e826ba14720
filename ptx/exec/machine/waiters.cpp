#include "ptx/exec/machine/waiters.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {
namespace {

/// A group of threads at the same op and, if they wait at a barrier, at the same barrier.
struct Waiters {
  Site first;
  const Path* path = nullptr;
  std::uint64_t count = 0;
};

std::vector<Waiters> gather_waiters(std::span<ClusterState* const> clusters) {
  std::vector<Waiters> groups;
  const auto add = [&](Warp& warp, const Path& path) {
    const Op& op = warp.block->launch->kernel->ops[path.pc];
    const auto is_alike = [&](const Waiters& group) {
      const bool is_barrier = op.flow == Flow::Barrier && path.state != Path::State::Ready;
      return group.path->pc == path.pc &&
             (!is_barrier || group.first.warp.get<std::uint32_t>(op.slots[0], group.first.lane) ==
                                 warp.get<std::uint32_t>(op.slots[0], first_lane(path.lanes)));
    };
    const auto found = std::ranges::find_if(groups, is_alike);
    Waiters& group = found != groups.end()
                         ? *found
                         : groups.emplace_back(Waiters{{op, warp, first_lane(path.lanes)}, &path});
    group.count += static_cast<std::uint64_t>(std::popcount(path.lanes));
  };
  for (ClusterState* cluster : clusters) {
    for (BlockState& block : cluster->blocks) {
      for (Warp& warp : block.warps) {
        std::vector<const Path*> paths;
        paths.reserve(warp.paths.size());
        for (const Path& path : warp.paths) {
          paths.push_back(&path);
        }
        // Sort ready paths by pc, because the scheduler runs the earliest one.
        std::ranges::sort(paths, {}, [](const Path* path) {
          return std::pair(path->state == Path::State::Ready ? path->pc : 0,
                           first_lane(path->lanes));
        });
        for (const Path* path : paths) {
          add(warp, *path);
        }
      }
    }
  }
  return groups;
}

std::string awaited_by(const Waiters& group) {
  const auto& [op, warp, lane] = group.first;
  if (group.path->state == Path::State::AtCollective) {
    return fmt::format("for lanes {:#010x}", warp.members[lane]);
  }
  if (group.path->state == Path::State::InClusterBarrier) {
    return "at the cluster's barrier";
  }
  if (group.path->state == Path::State::AwaitingResource) {
    return op.modes.variant_as<Resource>() == Resource::TensorMemory
               ? "for tensor memory to be freed"
               : fmt::format(
                     "for more registers than the {} that each has and the {} that the "
                     "block has spare,",
                     warp.register_count,
                     warp.block->resources.spare_registers.at(warp.index % partition_count));
  }
  if (op.modes.variant_as<BarrierKind>() == BarrierKind::Warpgroup) {
    return "for the rest of the warpgroup";
  }
  const auto threads = warp.get<std::uint32_t>(op.slots[1], lane);
  return fmt::format("at barrier {}{}", warp.get<std::uint32_t>(op.slots[0], lane),
                     threads != 0 ? fmt::format(" for {} threads", threads) : "");
}

std::string describe_waiters(const Waiters& group, bool names_block) {
  const Finding place = finding_at(group.first, FindingKind::Barrier, {});
  return fmt::format("{} from thread {}{} {} {} at {}", counted(group.count, "thread"),
                     group.first.warp.index * warp_size + group.first.lane,
                     names_block ? " of block " + to_string(*place.block) : "",
                     group.count == 1 ? "waits" : "wait", awaited_by(group), name_place(place));
}

constexpr std::size_t max_groups_named = 6;

/// Threads at a barrier are usually right to wait for those that are stuck somewhere else.
const Waiters& likeliest_cause(const std::vector<Waiters>& groups) {
  const auto stuck = std::ranges::find_if(groups, [](const Waiters& group) {
    return is_among(group.path->state, {Path::State::AtCollective, Path::State::AwaitingResource});
  });
  return stuck != groups.end() ? *stuck : groups.at(0);
}

}  // namespace

Finding describe_deadlock(ClusterState& cluster) {
  const std::array clusters{&cluster};
  const std::vector<Waiters> groups = gather_waiters(clusters);
  std::vector<std::string> parts;
  parts.reserve(groups.size());
  for (const Waiters& group : groups) {
    parts.push_back(describe_waiters(group, cluster.blocks.size() > 1));
  }
  return finding_at(likeliest_cause(groups).first, FindingKind::Barrier,
                    "deadlock: " + join_at_most(parts, "; ", max_groups_named));
}

Finding describe_hang(std::span<ClusterState* const> clusters, std::string_view how_it_is_known) {
  const std::vector<Waiters> groups = gather_waiters(clusters);
  const auto is_running = [](const Waiters& group) {
    return group.path->state == Path::State::Ready;
  };
  const auto running = std::ranges::find_if(groups, is_running);
  const Waiters& stuck = likeliest_cause(groups);
  const bool is_starved = stuck.path->state == Path::State::AwaitingResource;
  const Site& site = (running != groups.end() && !is_starved ? *running : stuck).first;
  Finding hang = finding_at(site, FindingKind::Hang, std::string(how_it_is_known));
  std::vector<std::string> parts;
  Observer* observer = observer_of(site.warp);
  for (const Waiters& group : groups) {
    std::string part = is_running(group) ? "" : describe_waiters(group, true);
    if (is_running(group) && observer != nullptr) {
      part =
          observer->describe_polling(group.first, parts.empty() && !is_starved ? &hang : nullptr);
    }
    if (!part.empty() && std::ranges::count(parts, part) == 0) {
      parts.push_back(std::move(part));
    }
  }
  hang.message += parts.empty() ? "" : ": " + join_at_most(parts, "; ", max_groups_named);
  return hang;
}

}  // namespace ptxstep::ptx
