#include "check/cpu/job.hpp"

namespace ptxstep::ptx {

std::vector<std::uint32_t> measure_straight_runs(const Rules& rules) {
  const LoweredKernel& kernel = rules.kernel();
  std::vector<std::uint32_t> lengths(kernel.ops.size() + 1);
  for (std::size_t pc = kernel.ops.size(); pc-- > 0;) {
    const Op& op = kernel.ops[pc];
    const Rule& rule = rules.of(op);
    if (op.plain_run != 0 && &op == rule.last_op && !rule.guard && !rule.orders_lanes &&
        !may_be_in_library(kernel, op)) {
      lengths[pc] = lengths[pc + 1] + 1;
    }
  }
  return lengths;
}

std::unique_ptr<GlobalMemory> CheckJob::fresh_memory() const {
  std::vector<Region> plain;
  plain.reserve(regions.size());
  for (const CheckedRegion& each : regions) {
    plain.push_back(each.region);
  }
  return std::make_unique<GlobalMemory>(std::move(plain));
}

}  // namespace ptxstep::ptx
