#include "check/cpu/unused_loads.hpp"

#include <algorithm>

#include "check/cpu/event_source.hpp"

namespace ptxstep::ptx {

std::function<LaneMask(const WarpStep&, unsigned)> UnusedLoads::as_function() const {
  if (lanes.empty()) {
    return {};
  }
  return [this](const WarpStep& step, unsigned element) {
    const auto found = lanes.find({step.pc, element, step.block, step.warp});
    return found != lanes.end() ? found->second : 0;
  };
}

LoadTracer::WarpTrace& LoadTracer::trace_of(const Warp& warp) {
  return traces_[{block_number(*warp.block), warp.index}];
}

/// Frees the registers of the block that ran in this one's place.
void LoadTracer::start_block(BlockState& block) {
  const std::uint32_t last = std::exchange(last_blocks_[&block], block_number(block) + 1);
  for (std::uint32_t warp = 0; last != 0 && warp < block.warps.size(); ++warp) {
    traces_[{last - 1, warp}].registers.clear();
  }
}

void LoadTracer::gather(const WarpTrace& trace, std::span<const ShadowedRegister> registers,
                        LaneMask lanes, LoadBits& bits) {
  for (const ShadowedRegister& each : registers) {
    if (const auto held = trace.registers.find(each.index); held != trace.registers.end()) {
      for (const unsigned lane : Lanes(lanes)) {
        bits[lane] |= held->second[lane];
      }
    }
  }
}

void LoadTracer::reach(const Op& op, Warp& warp, LaneMask lanes) {
  const Rule& rule = rules_.of(op);
  WarpTrace& trace = trace_of(warp);
  gather(trace, rule.sources, lanes, trace.used);
  if (rule.guard) {
    gather(trace, {&*rule.guard, 1}, lanes, trace.used);
  }
}

std::uint64_t LoadTracer::loads_into(const Rule& rule, std::size_t result) const {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < loads_.size() && rule.kind == Rule::Kind::Load; ++i) {
    const Op& load = rules_.kernel().ops[loads_[i].pc];
    // If some elements are dropped, each result is taken to depend on them all.
    const bool is_by_element = rule.results.size() == load.modes.count;
    if (&rules_.of(load) == &rule && (!is_by_element || loads_[i].element == result)) {
      bits |= std::uint64_t{1} << i;
    }
  }
  return bits;
}

void LoadTracer::execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) {
  const Op& last = ops.back();
  const Rule& rule = rules_.of(last);
  WarpTrace& trace = trace_of(warp);
  if (rule.guard) {
    gather(trace, {&*rule.guard, 1}, lanes, trace.used);
  }
  const LaneMask on =
      last.flow == Flow::Next ? lanes & (warp.predicate(last.guard) ^ last.guard_flip) : lanes;
  const bool only_computes = rule.kind == Rule::Kind::Compute && !rule.has(Modifier::Cc);
  LoadBits result{};
  gather(trace, rule.addresses, on, trace.used);
  gather(trace, rule.sources, on, only_computes ? result : trace.used);
  for (std::size_t i = 0; i < rule.results.size(); ++i) {
    const std::uint64_t loaded = loads_into(rule, i);
    const std::uint32_t written = rule.results[i].index;
    if (loaded != 0 || result != LoadBits{} || trace.registers.contains(written)) {
      LoadBits& held = trace.registers[written];
      for (const unsigned lane : Lanes(on)) {
        held[lane] = result[lane] | loaded;
        trace.loaded[lane] |= loaded;
      }
    }
  }
  run_ops(ops, warp, lanes);
}

bool LoadTracer::add_to(UnusedLoads& unused) const {
  const std::size_t before = unused.lanes.size();
  for (const auto& [warp, trace] : traces_) {
    for (std::size_t i = 0; i < loads_.size(); ++i) {
      LaneMask lanes = 0;
      for (unsigned lane = 0; lane < warp_size; ++lane) {
        lanes |= static_cast<LaneMask>((trace.loaded[lane] & ~trace.used[lane]) >> i & 1U) << lane;
      }
      if (lanes != 0) {
        unused.lanes[{loads_[i].pc, loads_[i].element, warp.first, warp.second}] = lanes;
      }
    }
  }
  return unused.lanes.size() != before;
}

}  // namespace ptxstep::ptx
