#include "replay/cut/sameness.hpp"

#include <algorithm>
#include <tuple>

#include "base/text.hpp"

namespace ptxstep {

bool is_timeout(const Finding& finding) {
  return finding.kind == FindingKind::Hang && contains(finding.message, "still running after");
}

bool is_same_failure(const Finding& a, const Finding& b) {
  if (a.kind != b.kind || is_timeout(a) != is_timeout(b) || a.block != b.block ||
      a.thread != b.thread) {
    return false;
  }
  const auto place = [](const Finding& finding) {
    const OtherPlace other = finding.other.value_or(OtherPlace{});
    return std::tuple(finding.line, finding.ptx_line, finding.pc, finding.address, finding.buffer,
                      finding.index, other.ptx_line, other.block, other.thread);
  };
  return is_timeout(a) || place(a) == place(b);
}

bool has_failure(const std::vector<Finding>& findings, const Finding& wanted) {
  return std::ranges::any_of(findings,
                             [&](const Finding& each) { return is_same_failure(each, wanted); });
}

Sites sites_of(const std::vector<Finding>& findings) {
  Sites sites;
  for (const Finding& finding : findings) {
    const std::uint32_t line = is_timeout(finding) ? 0 : finding.ptx_line.value_or(0);
    sites[{finding.kind, line}] += finding.count.value_or(1);
  }
  return sites;
}

bool adds_nothing_to(const Sites& known, const std::vector<Finding>& findings) {
  return std::ranges::all_of(sites_of(findings), [&](const auto& site) {
    return known.contains(site.first) && site.second <= known.at(site.first);
  });
}

RangeSet blocks_named_by(const Finding& finding, const Dim3& grid) {
  RangeSet blocks;
  for (const auto& block : {finding.block, finding.other ? finding.other->block : std::nullopt}) {
    if (block) {
      const std::uint64_t number = block_number(*block, grid);
      blocks = blocks | RangeSet(number, number + 1);
    }
  }
  return blocks & RangeSet(0, grid.volume());
}

}  // namespace ptxstep
