#include <algorithm>
#include <atomic>

#include "base/text.hpp"
#include "ptx/analysis/registers.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/instructions/move.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/math/integer.hpp"
#include "ptx/exec/math/reduction.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

using math::Reduction;

Modes modes_in_lane(const Op& op, Warp& warp, unsigned lane) {
  Modes modes = op.modes;
  if (modes.space == Space::Generic) {
    modes.space = space_at(warp.get_bits(op.slots[0], lane, op.widths[0]) + op.offset);
  }
  return modes;
}

void write_atomically(Warp& warp, const Modes& modes, std::byte* at, const void* updated,
                      std::size_t size) {
  warp.block->changed_global_memory |=
      modes.space == Space::Global && std::memcmp(at, updated, size) != 0;
  std::memcpy(at, updated, size);
}

/// Slots: address, old value, b, c. Lanes take effect from the lowest up. No host atomics are
/// needed, since a kernel that does this to global memory runs on one host thread.
void run_atomic(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t width = width_of(op.modes.type);
  HostPointers pointers;
  locate_lanes(op, warp, lanes, {AccessKind::Atomic, op.modes.space, width}, pointers);
  for (const unsigned lane : Lanes(lanes)) {
    const Modes modes = modes_in_lane(op, warp, lane);
    std::uint64_t old = 0;
    std::memcpy(&old, pointers[lane], width);
    const std::uint64_t updated = math::reduce(
        {old, warp.get_bits(op.slots[2], lane, width), warp.get_bits(op.slots[3], lane, width)},
        modes);
    write_atomically(warp, modes, pointers[lane], &updated, width);
    warp.set_bits(op.slots[1], lane, width, old);
  }
}

/// Returns a key for the kind of update. Updates of one kind give the same result in any order.
/// Signedness matters only for min and max.
std::uint32_t update_kind_of(const Modes& modes) {
  const bool is_extreme =
      is_among(modes.variant_as<Reduction>(), {Reduction::Minimum, Reduction::Maximum});
  const std::uint32_t sign = is_extreme && is_signed(modes.type) ? 1 : 0;
  return (modes.variant * 2U + sign) * 16 + width_of(modes.type);
}

/// Runs an integer atomic whose old value is never read. Other host threads may run concurrently.
template <typename Word>
void run_unordered_atomic(const Op& op, Warp& warp, LaneMask lanes) {
  HostPointers pointers;
  locate_lanes(op, warp, lanes, {AccessKind::Atomic, op.modes.space, sizeof(Word)}, pointers);
  ByteRange& updated = warp.block->tally->unordered_updates[update_kind_of(op.modes)];
  const auto combine = [&](Word a, Word b) {
    return static_cast<Word>(math::reduce({a, b}, op.modes));
  };
  while (lanes != 0) {
    // Combine adjacent lanes that have the same address first, to reduce contention between cores.
    const unsigned leader = first_lane(lanes);
    auto operand = warp.get<Word>(op.slots[2], leader);
    for (lanes &= lanes - 1; lanes != 0 && pointers[first_lane(lanes)] == pointers[leader];
         lanes &= lanes - 1) {
      operand = combine(operand, warp.get<Word>(op.slots[2], first_lane(lanes)));
    }
    const std::atomic_ref word(*reinterpret_cast<Word*>(pointers[leader]));
    Word old = word.load(std::memory_order_relaxed);
    Word next = combine(old, operand);
    while (next != old && !word.compare_exchange_weak(old, next, std::memory_order_relaxed)) {
      next = combine(old, operand);
    }
    if (modes_in_lane(op, warp, leader).space == Space::Global) {
      const auto place = std::bit_cast<std::uintptr_t>(pointers[leader]);
      updated.cover(place, place + sizeof(Word));
      warp.block->changed_global_memory |= next != old;
    }
  }
}

/// A value of up to 128 bits, split into its low and high halves.
using AtomicHalves = std::array<std::uint64_t, 2>;

AtomicHalves reduce_halves(const AtomicHalves& old, const AtomicHalves& b, const AtomicHalves& c,
                           const Modes& modes) {
  if (modes.variant_as<Reduction>() == Reduction::CompareAndSwap) {
    return old == b ? c : old;
  }
  const std::uint32_t bits = 8 * width_of(modes.type);
  const std::uint64_t mask = math::low_mask(bits);
  AtomicHalves updated{};
  for (std::size_t half = 0; half < updated.size(); ++half) {
    for (std::uint32_t at = 0; at < bits * modes.count / 2; at += bits) {
      updated[half] |= math::reduce({(old[half] >> at) & mask, (b[half] >> at) & mask}, modes)
                       << at;
    }
  }
  return updated;
}

/// For vectors and .b128. Slots: address, and then two halves each of the old value, b and c.
void run_wide_atomic(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t width = width_of(op.modes.type) * op.modes.count / 2;
  HostPointers pointers;
  locate_lanes(op, warp, lanes, {AccessKind::Atomic, op.modes.space, 2 * width}, pointers);
  for (const unsigned lane : Lanes(lanes)) {
    const auto halves = [&](std::size_t first) {
      return AtomicHalves{warp.get_bits(op.slots[first], lane, width),
                          warp.get_bits(op.slots[first + 1], lane, width)};
    };
    const Modes modes = modes_in_lane(op, warp, lane);
    AtomicHalves old{};
    std::memcpy(old.data(), pointers[lane], width);
    std::memcpy(&old[1], pointers[lane] + width, width);
    const AtomicHalves updated = reduce_halves(old, halves(3), halves(5), modes);
    for (std::size_t half = 0; half < old.size(); ++half) {
      write_atomically(warp, modes, pointers[lane] + half * width, &updated[half], width);
      warp.set_bits(op.slots[1 + half], lane, width, old[half]);
    }
  }
}

TypeSet atomic_types(Reduction reduction) {
  switch (reduction) {
    case Reduction::Add:
      return long_integer_types | float_types;
    case Reduction::Minimum:
    case Reduction::Maximum:
      return long_integer_types | half_types;
    case Reduction::Increment:
    case Reduction::Decrement:
      return {Type::U32};
    case Reduction::Exchange:
    case Reduction::CompareAndSwap:
      return bit_types | TypeSet{Type::B128};
    default:
      return bit_types;
  }
}

Modes take_atomic_modes(Decoder& d) {
  using enum Modifier;
  const auto reduction =
      static_cast<Reduction>(d.take_one_of({Add, Min, Max, And, Or, Xor, Inc, Dec, Exch, Cas}));
  Modes modes = take_accessed_type(d, atomic_types(reduction));
  modes.set_variant(reduction);
  if (modes.count > 1 && !d.instruction().has(Type::B128) &&
      (!is_float(modes.type) || modes.type == Type::F64 ||
       width_of(modes.type) * modes.count > 16)) {
    d.unsupported("atomics on such a vector");
  }
  take_ordering(d);
  if (half_types.contains(modes.type)) {
    d.take_one_of({Noftz});
  }
  return modes;
}

std::vector<Slot> new_atomic_halves(Decoder& d, const Modes& modes) {
  const Type type = width_of(modes.type) * modes.count == 16 ? Type::B64 : Type::B32;
  return {d.temporary(type), d.temporary(type)};
}

/// Takes the next operand, and returns one slot for a scalar or two for a vector's halves.
std::vector<Slot> next_atomic_value(Decoder& d, const Modes& modes) {
  std::vector<Slot> elements;
  for (const Operand& element : next_elements(d, modes.count)) {
    elements.push_back(d.source(element, modes.type));
  }
  if (modes.count <= 2) {
    return elements;
  }
  std::vector<Slot> halves = new_atomic_halves(d, modes);
  regroup(d, halves, elements, std::size_t{modes.count} * width_of(modes.type));
  return halves;
}

void lower_atomic(Decoder& d, bool has_result) {
  const Modes modes = take_atomic_modes(d);
  const auto reduction = modes.variant_as<Reduction>();
  const bool has_policy = d.take(Modifier::L2CacheHint);
  std::vector<Slot> old;
  for (const Operand& element :
       has_result ? next_elements(d, modes.count)
                  : std::vector(modes.count, Operand{.kind = Operand::Kind::Sink})) {
    old.push_back(d.destination(element, modes.type));
  }
  const Address address = next_address(d, modes.space);
  const std::vector<Slot> b = next_atomic_value(d, modes);
  const std::vector<Slot> c =
      reduction == Reduction::CompareAndSwap ? next_atomic_value(d, modes) : b;
  if (has_policy) {
    d.source(Type::B64);
  }
  if (address.space == Space::Constant) {
    d.invalid("constant memory cannot be written");
  }

  const std::vector<Slot> old_halves = modes.count > 2 ? new_atomic_halves(d, modes) : old;
  std::vector<Slot> values = old_halves;
  values.insert(values.end(), b.begin(), b.end());
  values.insert(values.end(), c.begin(), c.end());
  const bool is_result_used =
      std::ranges::any_of(registers_written(d.function().body(), d.instruction()),
                          [&](const Symbol& result) { return d.function().is_ever_read(result); });
  Op& op = emit_access(d, modes.count == 1 ? run_atomic : run_wide_atomic, address, values, modes);
  const bool is_unordered =
      !is_result_used && !is_float(modes.type) && reduction < Reduction::Increment;
  // An observer may look at the old value.
  if (is_unordered && address.space != Space::Shared && !d.kernel().options().observed) {
    op.handler = width_of(modes.type) == 8 ? run_unordered_atomic<std::uint64_t>
                                           : run_unordered_atomic<std::uint32_t>;
    d.kernel().output().has_unordered_atomics = true;
  } else {
    note_communication(d, op);
  }
  op.notes = is_result_used ? note_polls : 0;
  if (is_result_used || (is_float(modes.type) && reduction == Reduction::Add) ||
      reduction >= Reduction::Exchange) {
    op.notes |= note_ordered_atomic;
  }
  if (modes.count > 2) {
    regroup(d, old, old_halves, std::size_t{modes.count} * width_of(modes.type));
  }
}

}  // namespace

void lower_atom(Decoder& d) { lower_atomic(d, true); }
void lower_red(Decoder& d) {
  if (d.take(Modifier::Async)) {
    lower_red_async(d);
  } else {
    lower_atomic(d, false);
  }
}

}  // namespace ptxstep::ptx
