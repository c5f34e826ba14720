#include "ptx/analysis/registers.hpp"
#include "ptx/exec/address_space.hpp"
#include "ptx/exec/instructions/asynchronous.hpp"
#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/reduction.hpp"

namespace ptxstep::ptx {
namespace {

using math::Reduction;

/// Slots: address, old value, b, c. Lanes take effect from the lowest up. No host atomics are
/// needed, since a kernel with global atomics runs on one host thread.
void run_atomic(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t width = width_of(op.modes.type);
  HostPointers pointers;
  locate_lanes(op, warp, lanes, {AccessKind::Atomic, op.modes.space, width}, pointers);
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t address = warp.get_bits(op.slots[0], lane, op.widths[0]) + op.offset;
    const bool is_global = op.modes.space == Space::Global ||
                           (op.modes.space == Space::Generic && space_at(address) == Space::Global);
    Modes modes = op.modes;
    modes.flush = is_global && modes.type == Type::F32;
    std::uint64_t old = 0;
    std::memcpy(&old, pointers[lane], width);
    const std::uint64_t updated = math::reduce(
        {old, warp.get_bits(op.slots[2], lane, width), warp.get_bits(op.slots[3], lane, width)},
        modes);
    std::memcpy(pointers[lane], &updated, width);
    warp.block->changed_global_memory |= is_global && std::memcmp(&old, &updated, width) != 0;
    warp.set_bits(op.slots[1], lane, width, old);
  }
}

TypeSet atomic_types(Reduction reduction) {
  switch (reduction) {
    case Reduction::Add:
      return long_integer_types | float_types;
    case Reduction::Minimum:
    case Reduction::Maximum:
      return long_integer_types;
    case Reduction::Increment:
    case Reduction::Decrement:
      return {Type::U32};
    default:
      return bit_types;
  }
}

void lower_atomic(Decoder& d, bool has_result) {
  const auto reduction = static_cast<Reduction>(
      d.take_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  Modes modes{.type = d.take_type(atomic_types(reduction)), .space = d.take_space()};
  modes.set_variant(reduction);
  const Type type = modes.type;
  take_ordering(d);
  if (half_types.contains(type)) {
    d.take_one_of({"noftz"});
  }
  const bool has_policy = d.take("L2::cache_hint");

  const Slot old = has_result ? d.destination(next_elements(d, 1)[0], type) : d.temporary(type);
  const Address address = next_address(d, modes.space);
  const Slot b = d.source(next_elements(d, 1)[0], type);
  const Slot c = reduction == Reduction::CompareAndSwap ? d.source(type) : b;
  if (has_policy) {
    d.source(Type::B64);
  }
  if (address.space == Space::Constant) {
    d.invalid("constant memory cannot be written");
  }

  const std::vector<Symbol> results = registers_written(d.function().body(), d.instruction());
  const bool is_result_used = !results.empty() && d.function().is_ever_read(results[0]);
  Op& op = emit_access(d, run_atomic, address, {old, b, c}, modes);
  note_communication(d, op);
  op.notes = is_result_used ? note_polls : 0;
  if (is_result_used || is_float(type) || reduction >= Reduction::Exchange) {
    op.notes |= note_ordered_atomic;
  }
}

/// A loop of plain loads around a fence is an old way to wait for another block.
void emit_fence(Decoder& d, bool spans_blocks) {
  d.emit(do_nothing, {}).notes = note_polls;
  d.kernel().output().needs_block_order |= spans_blocks;
}

}  // namespace

void lower_atom(Decoder& d) { lower_atomic(d, true); }
void lower_red(Decoder& d) {
  if (d.take("async")) {
    lower_red_async(d);
  } else {
    lower_atomic(d, false);
  }
}

void lower_membar(Decoder& d) { emit_fence(d, d.take_one_of({"cta", "gl", "sys"}) != 0); }

void lower_fence(Decoder& d) {
  d.take_any({"sc", "acq_rel", "acquire", "release"});
  emit_fence(d, d.take_one_of({"cta", "cluster", "gpu", "sys"}) != 0);
}

}  // namespace ptxstep::ptx
