#include "check/job.hpp"

namespace ptxstep::ptx {

std::unique_ptr<GlobalMemory> CheckJob::fresh_memory() const {
  std::vector<Region> plain;
  plain.reserve(regions.size());
  for (const CheckedRegion& each : regions) {
    plain.push_back(each.region);
  }
  return std::make_unique<GlobalMemory>(std::move(plain));
}

std::unique_ptr<Checker> CheckJob::new_checker() const {
  return std::make_unique<Checker>(program.lowered(), rules, launch, regions, landmarks,
                                   keep_reads);
}

}  // namespace ptxstep::ptx
