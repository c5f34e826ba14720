#include "ptx/check/check.hpp"

#include <algorithm>

#include "ptx/check/explainer.hpp"

namespace ptxstep::ptx {
namespace {

std::unique_ptr<GlobalMemory> fresh_memory(const std::vector<CheckedRegion>& checked) {
  std::vector<Region> regions;
  regions.reserve(checked.size());
  for (const CheckedRegion& each : checked) {
    regions.push_back(each.region);
  }
  return std::make_unique<GlobalMemory>(std::move(regions));
}

void explain_findings(const Program& program, const LaunchInput& launch,
                      const std::vector<CheckedRegion>& regions, RunOptions options,
                      std::vector<FindingLog::Entry>& entries) {
  Explainer explainer(program.lowered(), entries);
  options.observer = &explainer;
  try {
    if (explainer.has_work()) {
      run(program, launch, *fresh_memory(regions), options);
    }
  } catch (const Explainer::Done&) {
    return;
  }
}

}  // namespace

CheckResult check(const Program& program, const LaunchInput& launch,
                  const std::vector<CheckedRegion>& regions,
                  const std::vector<DeviceAddress>& landmarks, RunOptions options) {
  CheckResult result;
  std::optional<Checker> checker;
  for (std::set<std::uint64_t> keep_reads;;) {
    try {
      options.observer =
          &checker.emplace(program.lowered(), launch, regions, landmarks, keep_reads);
      result.memory = fresh_memory(regions);
      result.run = run(program, launch, *result.memory, options);
      break;
    } catch (const ReadsWereNeeded& needed) {
      keep_reads.insert(needed.address);
    }
  }
  if (!result.run.fault && !checker->first_fault()) {
    checker->check_outputs(*result.memory);
  }
  std::vector<FindingLog::Entry> entries = checker->finish();
  result.footprints = checker->footprints();
  result.blocks_communicate = checker->blocks_communicate();
  for (const CheckedRegion& each : regions) {
    result.unwritten.push_back(checker->still_unwritten(each.region.address));
  }
  const std::optional<Moment> first_fault = checker->first_fault();
  checker.reset();

  explain_findings(program, launch, regions, options, entries);
  for (const FindingLog::Entry& entry : entries) {
    result.findings.push_back({entry.finding, entry.access_bytes});
  }
  if (!first_fault) {
    if (result.run.fault) {
      result.stopping_finding = result.findings.size();
      result.findings.push_back({*result.run.fault, result.run.access_bytes});
    }
    return result;
  }
  // A GPU would have stopped there. What ended this run later may only follow from going on.
  const auto is_due_by_then = [&](const FindingLog::Entry& entry) {
    return entry.cause.tick <= first_fault->tick;
  };
  const auto stopping = std::ranges::count_if(entries, is_due_by_then);
  result.stopping_finding = static_cast<std::size_t>(std::max<std::ptrdiff_t>(stopping - 1, 0));
  return result;
}

}  // namespace ptxstep::ptx
