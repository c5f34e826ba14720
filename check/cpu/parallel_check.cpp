#include "check/cpu/parallel_check.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/parallel.hpp"
#include "base/range_set.hpp"
#include "check/cpu/event_source.hpp"

namespace ptxstep::ptx {
namespace {

using EventSources = std::vector<std::unique_ptr<EventSource>>;

/// Each checker's shadow of a buffer, by the buffer's address.
using BufferShadows = std::map<std::uint64_t, std::vector<const AccessHistory*>>;

BufferShadows written_buffers_of(const EventSources& sources) {
  BufferShadows buffers;
  for (const auto& source : sources) {
    for (const auto& [address, shadow] : source->checkers().get<RaceChecker>().buffers()) {
      buffers[address].push_back(&shadow);
    }
  }
  std::erase_if(buffers, [](const auto& entry) {
    return std::ranges::none_of(entry.second, &AccessHistory::has_been_written);
  });
  return buffers;
}

/// Blocks that may run in parallel do not synchronise, so any conflict may be a race.
bool have_conflicts(const std::vector<const AccessHistory*>& shadows) {
  using Pages = std::vector<const AccessHistory::Page*>;
  std::map<std::uint64_t, Pages> by_number;
  for (const AccessHistory* shadow : shadows) {
    for (const auto& [number, page] : shadow->pages()) {
      by_number[number].push_back(&page);
    }
  }
  std::vector<Pages> shared;
  for (auto& [number, pages] : by_number) {
    if (pages.size() > 1) {
      shared.push_back(std::move(pages));
    }
  }
  std::atomic<bool> is_found = false;
  parallel_for(shared.size(), shadows.size(), [&](std::size_t i) {
    if (AccessHistory::have_conflict(shared[i])) {
      is_found = true;
    }
  });
  return is_found;
}

std::vector<Footprint> merged_footprints(const EventSources& sources) {
  std::map<DeviceAddress, Footprint> by_pointer;
  for (const auto& source : sources) {
    for (const Footprint& part : source->checkers().get<DataFlowChecker>().bounds().footprints()) {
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

void merge_orderings(const EventSources& sources, CheckResult& result) {
  Checkers& first = sources.front()->checkers();
  for (const auto& source : std::span(sources).subspan(1)) {
    first.context().log.tolerate_as_in(source->checkers().context().log);
    first.context().has_been_lenient |= source->checkers().context().has_been_lenient;
    first.get<RaceChecker>().recorder().add(source->checkers().get<RaceChecker>().recorder());
  }
  result.tolerated = first.context().log.tolerated();
  result.has_been_lenient = first.context().has_been_lenient;
  result.accesses = first.get<RaceChecker>().recorder().result();
}

/// Removes from each buffer's set the bytes that this source's blocks wrote.
void remove_written(std::vector<RangeSet>& unwritten, std::mutex& mutex, EventSource& source,
                    const std::vector<CheckedRegion>& buffers) {
  const auto& flow = source.checkers().get<DataFlowChecker>();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const RangeSet left(flow.still_unwritten(buffers[i].region.address.value));
    const std::lock_guard lock(mutex);
    unwritten[i] = unwritten[i] & left;
  }
}

/// Whether the checkers found nothing, and saw nothing that other blocks could turn into a finding.
/// Conflicts in global memory are checked separately.
bool ends_clean(Checkers& checkers, bool has_completed) {
  checkers.on(LaunchEnd{has_completed});
  auto& flow = checkers.get<DataFlowChecker>();
  flow.unwritten().finish({});
  return checkers.context().log.is_empty() && !checkers.get<FaultChecker>().first_fault() &&
         flow.unwritten().only_branched_on().empty() && !flow.bounds().depends_on_other_blocks();
}

/// Throws ReadsWereNeeded, NeedsBlockOrder, and whatever the run throws.
CheckResult run_and_merge(const CheckJob& job) {
  EventSources sources;
  CheckResult result{.memory = job.fresh_memory()};
  RunOptions options = job.options;
  options.make_observer = [&] {
    EventSource& source = *sources.emplace_back(std::make_unique<EventSource>(job, *result.memory));
    source.checkers().context().log.sees_every_block = false;
    return &source;
  };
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
  parallel_for(sources.size(), sources.size(), [&](std::size_t i) {
    if (!ends_clean(sources[i]->checkers(), !fault)) {
      throw NeedsBlockOrder();
    }
  });
  for (const auto& [address, shadows] : written_buffers_of(sources)) {
    if (std::ranges::any_of(shadows, &AccessHistory::has_dropped_reads)) {
      throw ReadsWereNeeded(address);
    }
    if (have_conflicts(shadows)) {
      throw NeedsBlockOrder();
    }
  }

  result.footprints = merged_footprints(sources);
  merge_orderings(sources, result);
  std::vector<RangeSet> unwritten;
  unwritten.reserve(job.regions.size());
  for (const CheckedRegion& buffer : job.regions) {
    unwritten.emplace_back(buffer.unwritten);
  }
  std::mutex mutex;
  parallel_for(sources.size(), sources.size(), [&](std::size_t i) {
    remove_written(unwritten, mutex, *sources[i], job.regions);
    // Freeing the shadows takes long enough to be worth sharing out too.
    sources[i].reset();
  });
  for (const RangeSet& ranges : unwritten) {
    result.unwritten.push_back(ranges.ranges());
  }
  result.memory->commit(sources.size());
  if (fault) {
    result.stopping_finding = 0;
    result.findings.push_back({*fault});
  }
  return result;
}

}  // namespace

std::optional<CheckResult> check_in_parallel(CheckJob& job) {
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
