#include "ptx/exec/machine/calls.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

/// Even a function with no frame uses up some stack, so that endless recursion ends.
constexpr std::uint64_t call_overhead = 16;
constexpr std::uint64_t max_saved_registers = 256 * kib;

const LoweredFunction& callee_at(const Site& site, const LoweredKernel& kernel) {
  const auto address = site.warp.get<std::uint64_t>(site.op.slots[0], site.lane);
  const auto found = kernel.functions.find(address);
  if (address == 0) {
    raise_fault(site, FindingKind::Trap, "call through a null pointer");
  }
  if (found == kernel.functions.end() || address == kernel.address) {
    refuse_at(site, fmt::format("the CPU cannot tell which function is at {:#x}; only addresses "
                                "from an initialiser or taken in this launch can be called",
                                address));
  }
  const CallSite& call = kernel.call_sites[site.op.target];
  const LoweredFunction& callee = found->second;
  if (call.parameters.size() != callee.parameters.size() ||
      call.results.size() > callee.results.size()) {
    raise_fault(site, FindingKind::Trap,
                fmt::format("the call does not match the parameters of {}", callee.name));
  }
  return callee;
}

void copy_between_frames(Bytes& stack, std::uint64_t from_frame,
                         const std::vector<FrameRange>& from, std::uint64_t to_frame,
                         const std::vector<FrameRange>& to) {
  for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    std::copy_n(stack.data() + from_frame + from[i].offset, std::min(from[i].size, to[i].size),
                stack.data() + to_frame + to[i].offset);
  }
}

}  // namespace

void enter_function(Warp& warp, Path& path) {
  const LoweredKernel& kernel = *warp.block->launch->kernel;
  const Op& op = kernel.ops[path.pc];
  const Site site{op, warp, first_lane(path.lanes)};
  const CallSite& call = kernel.call_sites[op.target];
  const LoweredFunction& callee = callee_at(site, kernel);
  const bool is_recursive =
      std::ranges::find(path.calls, &callee, &Path::Call::callee) != path.calls.end();

  // After an alloca the lanes' stacks differ, and the frame has to lie above them all.
  std::uint64_t stack_size = 0;
  for (const unsigned lane : Lanes(path.lanes)) {
    stack_size = std::max<std::uint64_t>(stack_size, warp.stacks[lane].size());
  }
  const std::uint64_t frame = align_up(stack_size + call_overhead, callee.frame_alignment);
  if (frame + callee.frame_size > largest_stack ||
      warp.saved_registers[site.lane].size() > max_saved_registers) {
    raise_fault(site, FindingKind::OutOfBounds,
                fmt::format("the stack overflows after {}", counted(path.calls.size(), "call")));
  }
  for (const unsigned lane : Lanes(path.lanes)) {
    warp.stacks[lane].resize(frame + callee.frame_size);
    copy_between_frames(warp.stacks[lane], warp.get<std::uint64_t>(call.frame, lane),
                        call.parameters, frame, callee.parameters);
    if (is_recursive) {
      for (const TypedSlot& each : callee.registers) {
        warp.saved_registers[lane].push_back(warp.get_bits(each.slot, lane, lane_width(each.type)));
      }
    }
    warp.set(callee.frame, lane, frame);
  }
  path.calls.push_back({path.pc, &callee, static_cast<std::uint32_t>(stack_size), is_recursive});
  path.pc = callee.entry;
}

void leave_function(Warp& warp, Path& path) {
  const LoweredKernel& kernel = *warp.block->launch->kernel;
  const Path::Call finished = path.calls.back();
  const LoweredFunction& callee = *finished.callee;
  const CallSite& call = kernel.call_sites[kernel.ops[finished.op].target];
  for (const unsigned lane : Lanes(path.lanes)) {
    const auto frame = warp.get<std::uint64_t>(callee.frame, lane);
    for (std::size_t i = finished.is_recursive ? callee.registers.size() : 0; i-- > 0;) {
      const TypedSlot& each = callee.registers[i];
      warp.set_bits(each.slot, lane, lane_width(each.type), warp.saved_registers[lane].back());
      warp.saved_registers[lane].pop_back();
    }
    copy_between_frames(warp.stacks[lane], frame, callee.results,
                        warp.get<std::uint64_t>(call.frame, lane), call.results);
    warp.stacks[lane].resize(finished.stack_size);
  }
  path.calls.pop_back();
  path.pc = finished.op + 1;
}

MutableByteSpan frame_bytes(Warp& warp, unsigned lane, Slot frame, const FrameRange& range) {
  return MutableByteSpan(warp.stacks[lane])
      .subspan(warp.get<std::uint64_t>(frame, lane) + range.offset, range.size);
}

}  // namespace ptxstep::ptx
