#include "check/cpu/job.hpp"

namespace ptxstep::ptx {

std::unique_ptr<GlobalMemory> CheckJob::fresh_memory() const {
  std::vector<Region> plain;
  plain.reserve(regions.size());
  for (const CheckedRegion& each : regions) {
    plain.push_back(each.region);
  }
  return std::make_unique<GlobalMemory>(std::move(plain));
}

}  // namespace ptxstep::ptx
