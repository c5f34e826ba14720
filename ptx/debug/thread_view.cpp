#include "ptx/debug/thread_view.hpp"

#include <algorithm>

#include "ptx/exec/machine/window.hpp"

namespace ptxstep::debug {

ThreadView::ThreadView(const Timeline& timeline, const ThreadId& id)
    : timeline_(&timeline), id_(id) {
  if (ptx::BlockState* block = timeline.find_block(id.block)) {
    warp_ = &block->warps.at(id.warp());
  }
}

ThreadView::ThreadView(const Timeline& timeline, unsigned lane)
    : timeline_(&timeline),
      id_(timeline.event().lane_zero.in_lane(lane)),
      warp_(timeline.event().warp) {}

ptx::ThreadPlace ThreadView::place() const {
  ptx::ThreadPlace place = timeline_->shape();
  place.block = id_.block;
  place.thread = id_.number;
  return place;
}

ptx::Warp& ThreadView::warp() const {
  if (warp_ == nullptr) {
    throw InputError("block {} has {}, so it has no registers, shared or local memory",
                     to_string(id_.block),
                     timeline_->has_started(id_.block) ? "finished" : "not begun");
  }
  return *warp_;
}

const ptx::Path* ThreadView::path() const {
  if (warp_ == nullptr) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(
      warp_->paths, [&](const ptx::Path& each) { return (each.lanes >> id_.lane() & 1U) != 0; });
  return found != warp_->paths.end() ? &*found : nullptr;
}

ThreadState ThreadView::state() const {
  if (warp_ == nullptr) {
    return timeline_->has_started(id_.block) ? ThreadState::Exited : ThreadState::NotBegun;
  }
  if ((notes_of(*warp_->block).begun_warps >> warp_->index & 1U) == 0) {
    return ThreadState::NotBegun;
  }
  const ptx::Path* own = path();
  if (own == nullptr) {
    return ThreadState::Exited;
  }
  if (own->state == ptx::Path::State::AtCollective) {
    return ThreadState::AtCollective;
  }
  return own->state == ptx::Path::State::Ready ? ThreadState::Ready : ThreadState::AtBarrier;
}

Time ThreadView::block_start() const {
  return warp_ != nullptr ? notes_of(*warp_->block).start : 0;
}

std::optional<std::uint32_t> ThreadView::instruction() const {
  const ptx::Path* own = path();
  if (own == nullptr) {
    return std::nullopt;
  }
  const std::vector<ptx::Op>& ops = timeline_->code().kernel().ops;
  std::uint32_t pc = own->pc;
  // Skip the remaining ops of the last instruction, and jumps that lowering added for layout.
  while (own->state == ptx::Path::State::Ready && !ops[pc].starts_instruction &&
         (ops[pc].flow == ptx::Flow::Next || ops[pc].flow == ptx::Flow::Branch)) {
    pc = ops[pc].flow == ptx::Flow::Next ? pc + 1 : ops[pc].target;
  }
  return ops[pc].origin;
}

Stack ThreadView::stack() const {
  Stack stack;
  const CodeMap& code = timeline_->code();
  const auto add = [&](std::uint32_t instruction) {
    for (const SourcePlace& place : code.at(instruction).places) {
      stack.push_back({instruction, &place});
    }
    if (code.at(instruction).places.empty()) {
      stack.push_back({instruction, nullptr});
    }
  };
  if (const auto innermost = instruction()) {
    for (const ptx::Path::Call& call : path()->calls) {
      add(code.kernel().ops[call.op].origin);
    }
    add(*innermost);
  }
  return stack;
}

std::optional<std::uint64_t> ThreadView::read(const Register& source) const {
  const std::size_t count = timeline_->code().registers().size();
  const ptx::LaneMask written = notes_of(*warp().block).written[id_.warp() * count + source.number];
  if ((written >> id_.lane() & 1U) == 0) {
    return std::nullopt;
  }
  return warp_->get_bits(source.slot, id_.lane(), ptx::lane_width(source.type));
}

void ThreadView::read(std::uint64_t address, MutableByteSpan out) const {
  if (ptx::space_at(address) == ptx::Space::Global) {
    ptx::MappedRegion* region = timeline_->memory().find(address);
    if (region == nullptr ||
        !fits_within(address - region->address(), out.size(), region->size())) {
      throw InputError(
          "cannot read {} bytes at {:#x}: that is {}", out.size(), address,
          region == nullptr ? "outside every buffer" : "past the end of " + region->name());
    }
    std::ranges::copy(region->bytes(address - region->address(), out.size(), false), out.begin());
    return;
  }
  const ptx::Window window = ptx::window_at(warp(), id_.lane(), ptx::Space::Generic, address);
  if (!fits_within(address - window.begin, out.size(), window.size)) {
    throw InputError("cannot read {} bytes at offset {} of the {} bytes of {} memory", out.size(),
                     static_cast<std::int64_t>(address - window.begin), window.size,
                     ptx::name_of(window.space));
  }
  std::copy_n(window.host + (address - window.begin), out.size(), out.begin());
}

std::uint64_t ThreadView::address_of(const ptx::VariableUse& local) const {
  return ptx::local_window + warp().get<std::uint64_t>(local.base, id_.lane()) + local.offset;
}

}  // namespace ptxstep::debug
