// Dynamic allocation on a thread's stack, whose pointer is the size of its local memory.

#include <bit>

#include "base/text.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet stack_pointer_types{Type::U32, Type::U64};

/// Slots: address, size. The alignment is `target`.
void run_alloca(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t width = width_of(op.modes.type);
  for (const unsigned lane : Lanes(lanes)) {
    Bytes& stack = warp.stacks[lane];
    const std::uint64_t start = align_up(stack.size(), op.target);
    const std::uint64_t size = warp.get_bits(op.slots[1], lane, width);
    if (!fits_within(start, size, largest_stack)) {
      raise_fault({op, warp, lane}, FindingKind::OutOfBounds,
                  fmt::format("the stack overflows in an alloca of {}", counted(size, "byte")));
    }
    stack.resize(start + size);
    warp.set_bits(op.slots[0], lane, width, start);
  }
}

void run_stacksave(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    warp.set_bits(op.slots[0], lane, width_of(op.modes.type), warp.stacks[lane].size());
  }
}

/// Slots: the saved pointer, and the function's frame, whose size is `target`.
void run_stackrestore(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t saved = warp.get_bits(op.slots[0], lane, width_of(op.modes.type));
    if (saved < warp.get<std::uint64_t>(op.slots[1], lane) + op.target ||
        saved > warp.stacks[lane].size()) {
      raise_fault({op, warp, lane}, FindingKind::OutOfBounds,
                  fmt::format("{:#x} is no stack pointer that this call has saved", saved));
    }
    warp.stacks[lane].resize(saved);
  }
}

}  // namespace

void lower_alloca(Decoder& d) {
  const Type type = d.take_type(stack_pointer_types);
  const std::array slots{d.destination(type), d.source(type)};
  const Operand alignment = d.operands_left() != 0 ? d.next_operand() : Operand{.value = 8};
  if (alignment.kind != Operand::Kind::Integer || !std::has_single_bit(alignment.value) ||
      alignment.value > 8 * mib) {
    d.invalid("the alignment must be a constant power of two");
  }
  d.emit(run_alloca, {slots[0], slots[1]}, {.type = type}).target =
      static_cast<std::uint32_t>(alignment.value);
}

void lower_stacksave(Decoder& d) {
  const Type type = d.take_type(stack_pointer_types);
  d.emit(run_stacksave, {d.destination(type)}, {.type = type});
}

void lower_stackrestore(Decoder& d) {
  const Type type = d.take_type(stack_pointer_types);
  d.emit(run_stackrestore, {d.source(type), d.function().frame()}, {.type = type}).target =
      d.function().frame_size();
}

}  // namespace ptxstep::ptx
