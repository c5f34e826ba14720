#include "harness/cpu/launch_checker.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/cpu/executor_input.hpp"
#include "harness/launch/pointer_types.hpp"
#include "harness/launch/tensor_bounds.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

void note_what_is_not_known(const Launch& launch, Outcome& outcome) {
  const auto is_captured = [](const Buffer& buffer) {
    return !buffer.type && !buffer.is_variable();
  };
  if (std::ranges::any_of(launch.buffers, is_captured)) {
    outcome.caveats.emplace_back(
        "a capture does not know which of a buffer's bytes were never written, so reads of those "
        "are not checked");
  }
  const auto is_pooled = [&](const ParameterPointer& pointer) {
    const Buffer& buffer = launch.buffers[pointer.target.buffer];
    return buffer.bounds == Bounds::Allocation &&
           (pointer.target.offset != 0 || (is_captured(buffer) && buffer.size() % (2 * mib) == 0));
  };
  if (std::ranges::any_of(parameter_pointers(launch), is_pooled)) {
    outcome.caveats.emplace_back(
        "bounds are those of whole buffers, so an overrun from one array into another in the same "
        "buffer can only be suspected; capture's --exact-bounds gives each its own");
  }
  note_unchecked_views(launch, outcome);
}

LaunchRaces::Rerun rerun_of(const ptx::Program& program, const ptx::LaunchInput& input,
                            const std::vector<ptx::CheckedRegion>& regions,
                            const ptx::CheckSettings& settings, const ptx::RunOptions& options) {
  return [=, &program, parameters = to_bytes(input.parameters),
          textures = std::vector(input.textures.begin(), input.textures.end())](
             const std::set<ptx::Pc>& racing_loads) {
    ptx::LaunchInput kept = input;
    kept.parameters = parameters;
    kept.textures = textures;
    ptx::CheckSettings with_loads = settings;
    with_loads.racing_loads = racing_loads;
    return ptx::check(program, kept, regions, with_loads, options).accesses;
  };
}

}  // namespace

void LaunchChecker::look_ahead(const Launch& launch) {
  races_.look_ahead(launch);
  for (const ParameterPointer& pointer : parameter_pointers(launch)) {
    if (const Buffer& buffer = launch.buffers[pointer.target.buffer];
        buffer.bounds == Bounds::Allocation) {
      landmarks_.insert(buffer.address + pointer.target.offset);
    }
  }
}

std::vector<DeviceAddress> LaunchChecker::landmarks_for(const Launch& launch) const {
  std::set<DeviceAddress> landmarks = landmarks_;
  // Another launch may have known a block's addresses only as part of a segment.
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.bounds == Bounds::Block) {
      landmarks.erase(landmarks.lower_bound(buffer.address),
                      landmarks.lower_bound(buffer.address + buffer.size()));
    }
  }
  std::ranges::copy(ends_of_views(launch), std::inserter(landmarks, landmarks.end()));
  return {landmarks.begin(), landmarks.end()};
}

std::vector<ByteRange> LaunchChecker::unwritten_in(const Launch& launch,
                                                   const Buffer& buffer) const {
  if (buffer.kind == MemoryKind::Heap ? !histories_.contains(buffer.address) : !buffer.poisoned) {
    return {};
  }
  if (launch.cut) {
    return offsets_in(buffer, launch.cut->unwritten);
  }
  const auto found = histories_.find(buffer.address);
  if (found == histories_.end()) {
    return {{0, buffer.size()}};
  }
  const History& history = found->second;
  const bool is_repeated = buffer.contents == history.before && buffer.contents != history.after;
  return is_repeated ? history.unwritten_before : history.unwritten_after;
}

/// Skipped blocks might have written the rest, so after a partial run nothing is unwritten.
void LaunchChecker::remember_unwritten(const Launch& launch,
                                       const std::vector<ptx::CheckedRegion>& regions,
                                       const ptx::CheckResult& result, bool is_whole) {
  std::set<DeviceAddress> inherited;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    const bool is_heap = buffer.kind == MemoryKind::Heap;
    if (is_heap) {
      inherited.insert(buffer.address);
    }
    if (buffer.poisoned || (is_heap && histories_.contains(buffer.address) &&
                            !result.memory->heap().was_freed(buffer.address.value))) {
      histories_[buffer.address] = {buffer.contents, result.memory->contents(i),
                                    regions[i].unwritten,
                                    is_whole ? result.unwritten[i] : std::vector<ByteRange>{}};
    }
  }
  for (const auto& [address, unwritten] : result.unwritten_in_heap) {
    if (is_whole && !inherited.contains({address})) {
      histories_[{address}] = {.unwritten_after = unwritten};
    }
  }
}

ptx::CheckResult LaunchChecker::run(const ptx::Program& program, const Launch& launch,
                                    const ptx::LaunchInput& input, const ptx::RunOptions& options,
                                    Outcome& outcome) {
  std::vector<ptx::CheckedRegion> regions;
  regions.reserve(launch.buffers.size());
  for (ptx::Region& region : cpu_regions_of(launch)) {
    const Buffer& buffer = launch.buffers[regions.size()];
    regions.push_back({std::move(region),
                       static_cast<std::uint32_t>(buffer.type ? size_of(*buffer.type) : 0),
                       unwritten_in(launch, buffer), bounds_for_checkers(launch, buffer)});
    outcome.unwritten_before.push_back(regions.back().unwritten);
  }
  const ptx::CheckSettings settings{landmarks_for(launch), is_strict_, races_.may_overlap(launch),
                                    source_lines_of(launch.code)};
  ptx::CheckResult result = ptx::check(program, input, regions, settings, options);
  outcome.tolerated = result.tolerated;
  for (auto& [finding, access_bytes, rests_on_debug_info] : result.findings) {
    if (finding.buffer.empty()) {
      locate_in_buffers(finding, launch, access_bytes);
    }
    outcome.findings.push_back(finding);
  }
  if (result.stopping_finding && !outcome.findings.empty()) {
    outcome.fault = outcome.findings[*result.stopping_finding];
  }
  debug_builds_.check(launch, {program, input, regions, options, result}, outcome);
  if (settings.records_accesses) {
    races_.check(launch, std::move(result.accesses),
                 rerun_of(program, input, regions, settings, options), outcome);
  }
  outcome.footprints = result.footprints;
  report_stores_past_views(launch, outcome);
  if (std::ranges::any_of(launch.buffers, [&](const Buffer& buffer) {
        return buffer.kind == MemoryKind::Heap && !histories_.contains(buffer.address);
      })) {
    outcome.caveats.emplace_back(
        "the launch that called malloc was not checked, so reads of what it left unwritten cannot "
        "be found");
  }
  remember_unwritten(launch, regions, result, options.blocks.empty());
  note_what_is_not_known(launch, outcome);
  if (result.has_harmless_branches) {
    outcome.caveats.emplace_back(
        "it branches on unwritten data, but its outputs are the same with those branches forced "
        "either way");
  }
  if (result.blocks_communicate && input.grid.volume() > 1 && outcome.findings.empty()) {
    outcome.caveats.emplace_back(
        "its blocks communicate, and only one schedule was checked; --seed N picks others");
  }
  return result;
}

}  // namespace ptxstep
