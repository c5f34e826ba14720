#include "check/side_by_side.hpp"

#include <algorithm>
#include <chrono>

#include "base/range_set.hpp"

namespace ptxstep::ptx {
namespace {

using Checkers = std::vector<std::unique_ptr<Checker>>;

/// Each checker's shadow of a buffer, by the buffer's address.
using BufferShadows = std::map<std::uint64_t, std::vector<const ShadowMemory*>>;

BufferShadows written_buffers_of(const Checkers& checkers) {
  BufferShadows buffers;
  for (const auto& checker : checkers) {
    for (const auto& [address, shadow] : checker->buffers()) {
      buffers[address].push_back(&shadow);
    }
  }
  std::erase_if(buffers, [](const auto& entry) {
    return std::ranges::none_of(entry.second, &ShadowMemory::has_been_written);
  });
  return buffers;
}

/// Blocks that may run side by side do not synchronise, so any conflict may be a race.
bool have_conflicts(const std::vector<const ShadowMemory*>& shadows) {
  std::map<std::uint64_t, std::vector<const ShadowMemory::Page*>> seen;
  for (const ShadowMemory* shadow : shadows) {
    for (const auto& entry : shadow->pages()) {
      std::vector<const ShadowMemory::Page*>& others = seen[entry.first];
      const auto conflicts = [&](const auto* other) { return entry.second.conflicts_with(*other); };
      if (std::ranges::any_of(others, conflicts)) {
        return true;
      }
      others.push_back(&entry.second);
    }
  }
  return false;
}

std::vector<Footprint> merged_footprints(const Checkers& checkers) {
  std::map<DeviceAddress, Footprint> by_pointer;
  for (const auto& checker : checkers) {
    for (const Footprint& part : checker->footprints()) {
      Footprint& whole = by_pointer.try_emplace(part.pointer, part).first->second;
      whole.read.cover(part.read.begin, part.read.end);
      whole.written.cover(part.written.begin, part.written.end);
    }
  }
  std::vector<Footprint> all;
  all.reserve(by_pointer.size());
  for (auto& [pointer, footprint] : by_pointer) {
    all.push_back(std::move(footprint));
  }
  return all;
}

std::vector<ByteRange> unwritten_by_all(const Checkers& checkers, const CheckedRegion& buffer) {
  RangeSet unwritten(buffer.unwritten);
  for (const auto& checker : checkers) {
    unwritten = unwritten & RangeSet(checker->still_unwritten(buffer.region.address));
  }
  return unwritten.ranges();
}

/// Throws ReadsWereNeeded, NeedsBlockOrder, and what the run does.
CheckResult run_and_merge(const CheckJob& job) {
  Checkers checkers;
  RunOptions options = job.options;
  options.make_observer = [&] {
    checkers.emplace_back(job.new_checker())->see_only_some_blocks();
    return checkers.back().get();
  };
  CheckResult result{.memory = job.fresh_memory()};
  const auto start = std::chrono::steady_clock::now();
  result.run = run(job.program, job.launch, *result.memory, options);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  // A launch that has run out of time would only do so again on one thread.
  const std::optional<Finding>& fault = result.run.fault;
  const bool has_timed_out = fault && fault->kind == FindingKind::Hang && options.timeout_seconds &&
                             taken.count() >= *options.timeout_seconds;
  if (fault && !has_timed_out) {
    throw NeedsBlockOrder();
  }
  for (const auto& checker : checkers) {
    if (!fault) {
      checker->check_outputs(*result.memory);
    }
    checker->finish({});
    if (!checker->is_clean()) {
      throw NeedsBlockOrder();
    }
  }
  for (const auto& [address, shadows] : written_buffers_of(checkers)) {
    if (std::ranges::any_of(shadows, &ShadowMemory::has_dropped_reads)) {
      throw ReadsWereNeeded(address);
    }
    if (have_conflicts(shadows)) {
      throw NeedsBlockOrder();
    }
  }

  result.footprints = merged_footprints(checkers);
  for (const CheckedRegion& buffer : job.regions) {
    result.unwritten.push_back(unwritten_by_all(checkers, buffer));
  }
  if (fault) {
    result.stopping_finding = 0;
    result.findings.push_back({*fault});
  }
  return result;
}

}  // namespace

std::optional<CheckResult> check_side_by_side(CheckJob& job) {
  while (thread_count(job.program, job.launch, job.options) > 1) {
    try {
      return run_and_merge(job);
    } catch (const ReadsWereNeeded& needed) {
      job.keep_reads.insert(needed.address);
    } catch (const NeedsBlockOrder&) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep::ptx
