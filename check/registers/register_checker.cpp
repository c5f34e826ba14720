#include "check/registers/register_checker.hpp"

#include <bit>

namespace ptxstep::ptx {
namespace {

constexpr std::uint32_t warps_of_a_warpgroup = 4;

}  // namespace

void RegisterChecker::on(const RegisterRequest& request) {
  const ThreadStep step = request.step.of_lane(0);
  const std::uint32_t warp = request.step.warp;
  requests_
      .try_emplace({step.block, warp / warps_of_a_warpgroup, request.wanted}, Participants{step})
      .first->second.warps |= 1U << warp % warps_of_a_warpgroup;
  if (request.raises ? request.wanted >= request.held : request.wanted <= request.held) {
    return;
  }
  if (FindingLog::Entry* entry = context_.log.add(FindingKind::Barrier, step, "direction")) {
    entry->finding.message =
        fmt::format("setmaxnreg.{} would {} the warp's registers from {} to {} for each thread",
                    request.raises ? "inc" : "dec", request.raises ? "lower" : "raise",
                    request.held, request.wanted);
  }
}

void RegisterChecker::on(const LaunchEnd& end) {
  if (!end.has_completed) {
    return;
  }
  const std::uint64_t block_warps = divide_up(context_.launch.block.volume(), warp_size);
  for (const auto& [key, participants] : requests_) {
    const std::uint64_t first_warp = std::uint64_t{std::get<1>(key)} * warps_of_a_warpgroup;
    const std::uint64_t expected =
        std::min<std::uint64_t>(warps_of_a_warpgroup, block_warps - first_warp);
    const auto count = static_cast<std::uint64_t>(std::popcount(participants.warps));
    if (count == expected) {
      continue;
    }
    if (auto* entry = context_.log.add(FindingKind::Barrier, participants.first, "warpgroup")) {
      entry->finding.message = fmt::format(
          "all the warps of a warpgroup must ask setmaxnreg for the same count, but only {} of {} "
          "asked for {}",
          count, expected, std::get<2>(key));
    }
  }
}

}  // namespace ptxstep::ptx
