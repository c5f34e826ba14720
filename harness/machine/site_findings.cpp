#include "harness/machine/site_findings.hpp"

#include "base/text.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// A margin is mapped, but an address in it is counted from the block beside it.
void locate_beside_arrays(Finding& finding, Launch launch, std::uint32_t access_bytes) {
  std::erase_if(launch.buffers,
                [](const Buffer& buffer) { return is_margin(buffer) || buffer.is_variable(); });
  locate_in_buffers(finding, launch, std::min(access_bytes, 4U));
}

Finding describe_bad_access(const Launch& launch, const ptx::LoggedLaunch& logged,
                            const patch::Site& site,
                            std::string_view where = "outside the launch's memory") {
  const bool is_misaligned = site.offence == patch::Offence::Misaligned;
  Finding finding = finding_at(site, logged);
  finding.kind = is_misaligned ? FindingKind::Misaligned : FindingKind::OutOfBounds;
  finding.address = DeviceAddress{site.address};
  const std::string access = fmt::format(
      "{}-byte {}", site.size, ptx::verb_for(static_cast<ptx::AccessKind>(site.direction)));
  const std::string unaligned =
      fmt::format("which is not a multiple of {}", std::min(site.size, 16U));
  if (site.space == patch::Space::Global) {
    finding.message = fmt::format("{} {}, {}", access, to_string(*finding.address),
                                  is_misaligned ? unaligned : where);
    locate_beside_arrays(finding, launch, site.size);
    return finding;
  }
  if (site.space == patch::Space::Local) {
    finding.message = fmt::format("{} {:#x} in local memory, {}", access, site.address,
                                  is_misaligned ? unaligned : "outside the thread's stack");
    return finding;
  }
  // The window wraps around, so a negative offset is a large one.
  const auto offset =
      static_cast<std::int32_t>((site.address - logged.shared.begin) << 8U) / (1 << 8);
  finding.buffer = "shared memory";
  finding.index = offset / static_cast<std::int32_t>(std::min(site.size, 4U));
  finding.message = fmt::format(
      "{} byte {} of shared memory, {}", access, offset,
      is_misaligned ? unaligned
                    : "of which the block has " + counted(logged.shared.size(), "byte"));
  return finding;
}

}  // namespace

Finding finding_at(const patch::Site& site, const ptx::LoggedLaunch& logged) {
  return ptx::FindingLog(logged.code, logged.grid, logged.block)
      .finding_of({0, site.block, logged.code.pc_at(site.pc), site.thread}, {});
}

Finding describe_overrun(Launch launch, const ptx::LoggedLaunch& logged, const patch::Site& site,
                         std::size_t meant, std::size_t hit) {
  const std::vector<const Tensor*> tensors = tensors_in(launch, launch.buffers[hit]);
  const std::string where =
      "landing in " + (tensors.empty() ? launch.buffers[hit].name : tensors.front()->name);
  launch.buffers = {Buffer(launch.buffers[meant])};
  return describe_bad_access(launch, logged, site, where);
}

std::vector<Finding> describe_bad_accesses(const Launch& launch, const ptx::LoggedLaunch& logged,
                                           const std::vector<patch::Site>& sites) {
  std::vector<Finding> findings;
  for (const patch::Site& site : sites) {
    if (!is_among(site.offence, {patch::Offence::Outside, patch::Offence::Misaligned})) {
      continue;
    }
    Finding finding = describe_bad_access(launch, logged, site);
    // Without lines, an unrolled loop's copies look like other accesses beside the same buffer.
    const auto same = std::ranges::find_if(findings, [&](const Finding& other) {
      return std::tie(other.kind, other.file, other.line, other.buffer) ==
             std::tie(finding.kind, finding.file, finding.line, finding.buffer);
    });
    Finding& kept = same != findings.end() ? *same : findings.emplace_back(std::move(finding));
    if (site.count != 0) {
      kept.count = kept.count.value_or(0) + site.count;
    }
  }
  return findings;
}

}  // namespace ptxstep
