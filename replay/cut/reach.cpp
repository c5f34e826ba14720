#include "replay/cut/reach.hpp"

#include "harness/cpu/executor_input.hpp"
#include "harness/launch/signature.hpp"
#include "harness/machine/patch_runs.hpp"
#include "ptx/exec/executor.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "replay/cut/data.hpp"
#include "replay/cut/sameness.hpp"

namespace ptxstep {
namespace {

/// Collects address ranges, and coarsens them so that its memory use stays bounded.
class RangeGatherer {
 public:
  void add(std::uint64_t begin, std::uint64_t end) {
    if (!recent_.empty() && recent_.back().begin <= begin && begin <= recent_.back().end) {
      recent_.back().cover(begin, end);
      return;
    }
    if (recent_.size() == 16 * max_ranges) {
      all();
    }
    recent_.push_back({begin, end});
  }

  const RangeSet& all() {
    all_ = (all_ | RangeSet(std::exchange(recent_, {}))).coarsened(max_ranges);
    return all_;
  }

 private:
  RangeSet all_;
  std::vector<ByteRange> recent_;
};

class ReachObserver final : public ptx::Observer {
 public:
  void execute(std::span<const ptx::Op> ops, ptx::Warp& warp, ptx::LaneMask lanes) override {
    ptx::run_ops(ops, warp, lanes);
  }

  void access(const ptx::Accesses& accesses) override {
    const ptx::MemoryAccess& event = accesses.event;
    if (!event.is_global()) {
      return;
    }
    RangeGatherer& gatherer = event.access.kind == ptx::AccessKind::Store ? written_ : read_;
    if (event.is_consecutive) {
      gatherer.add(event.buffer + event.range.begin, event.buffer + event.range.end);
      return;
    }
    for (const unsigned lane : ptx::Lanes(event.step.lanes)) {
      gatherer.add(event.address(lane), event.address(lane) + event.length);
    }
  }

  /// Bad accesses are tolerated only up to a limit, since a loop that overruns may never end.
  bool tolerate(const ptx::Site& /*site*/, const ptx::Access& /*access*/, std::uint64_t /*address*/,
                const ptx::Fault& /*fault*/) override {
    return ++tolerated_ <= 64 * kib;
  }

  Reach within(const RangeSet& buffers) {
    return {read_.all() & buffers, written_.all() & buffers};
  }

 private:
  RangeGatherer read_;
  RangeGatherer written_;
  std::uint64_t tolerated_ = 0;
};

}  // namespace

Reach measure_reach(const Launch& launch, const DeviceOptions& options) {
  const auto facts = ModuleFacts::of(launch.code);
  const ptx::Program program(facts->module(), launch.kernel, cpu_lowering_of(launch, true));
  const Launch laid_out = with_layout_of(launch, facts->kernel(launch.kernel));
  ptx::GlobalMemory memory(cpu_regions_of(laid_out));
  ReachObserver observer;
  const double seconds = options.timeout_seconds.value_or(0);
  const ptx::RunResult result =
      ptx::run(program, cpu_input_of(laid_out), memory,
               {.timeout_seconds = seconds > 0 ? std::optional(seconds) : std::nullopt,
                .seed = options.seed,
                .blocks = kept_blocks(launch),
                .observer = &observer});
  Reach reach = observer.within(addresses_of(launch));
  reach.was_stopped = result.fault && (result.fault->kind == FindingKind::Assert ||
                                       result.fault->kind == FindingKind::Trap);
  return reach;
}

Reach measure_whole_reach(const Launch& launch, const DeviceOptions& options) {
  Reach reach = measure_reach(launch, options);
  if (!reach.was_stopped) {
    return reach;
  }
  // With stand-in values the kernel may loop for ever.
  DeviceOptions brief = options;
  brief.timeout_seconds = 5;
  const RangeSet values = reach.read - stored_pointers(launch, reach.read);
  for (const StandIn stand_in : mild_stand_ins) {
    if (const Reach more = measure_reach(with_stand_ins(launch, values, stand_in), brief);
        !more.was_stopped) {
      return {(reach.read | more.read).coarsened(max_ranges), reach.written | more.written};
    }
  }
  return reach;
}

Reach measure_reach_on_gpu(Launch launch, Device& gpu, const std::optional<Finding>& finding) {
  std::vector<std::string> notes;
  launch.code = gpu.adapt(launch.code, notes);
  Outcome located{.fault = finding};
  if (finding && !finding->block) {
    gpu.explain_fault(launch, located);
  }
  std::vector<std::uint32_t> blocks;
  const RangeSet named = finding ? blocks_named_by(*located.fault, launch.shape.grid) : RangeSet();
  for (const ByteRange& range : named.ranges()) {
    for (std::uint64_t block = range.begin; block < range.end; ++block) {
      blocks.push_back(static_cast<std::uint32_t>(block));
    }
  }
  Reach reach;
  gpu.with_patches(launch, std::nullopt, [&](PatchedKernel& patched) {
    const PatchRuns::Footprint footprint = PatchRuns(launch, patched).measure_footprint(blocks);
    // The driver places variables, so their marks are at other addresses. They are kept whole.
    RangeSet read = footprint.read.coarsened(max_ranges) & addresses_of(launch);
    for (const Buffer& buffer : launch.buffers) {
      read = buffer.is_variable() ? read | addresses_of(buffer) : read;
    }
    reach = {read, footprint.written & addresses_of(launch)};
  });
  return reach;
}

}  // namespace ptxstep
