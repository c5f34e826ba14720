#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/loads_and_stores.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet storable_types = plain_types | TypeSet{Type::B8, Type::U8, Type::S8, Type::B128};

Space take_addressable_space(Decoder& d) {
  const Space space = d.take_space();
  if (space == Space::Generic) {
    d.unsupported("this state space");
  }
  return space;
}

bool is_in_other_block(const BlockState& block, std::uint64_t generic_address) {
  const std::uint64_t shared = generic_address - shared_window;
  return shared != shared_offset_of(shared) &&
         shared != in_block_of_rank(shared, block.cluster_rank);
}

/// The variant says whether all of the cluster's shared memory counts.
void run_is_in_space(const Op& op, Warp& warp, LaneMask lanes) {
  LaneMask results = 0;
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t address = warp.get_bits(op.slots[1], lane, 8);
    Space space = space_at(address);
    // Constants and kernel parameters lie within the global window.
    if (op.modes.space == Space::Constant) {
      const MappedRegion* region = warp.block->launch->memory->find(address);
      space = region != nullptr && region->is_constant() ? Space::Constant : space;
    } else if (op.modes.space == Space::Global && space == Space::Parameter) {
      space = Space::Global;
    }
    const bool is_excluded =
        space == Space::Shared && op.modes.variant == 0 && is_in_other_block(*warp.block, address);
    results |= space == op.modes.space && !is_excluded ? 1U << lane : 0;
  }
  warp.set_predicate(op.slots[0], lanes, results);
}

/// A parameter's address has lost its window if it has been held in 32 bits.
std::uint64_t widen_parameter_address(const Sources& in, const Modes& /*modes*/) {
  return in.a <= UINT32_MAX ? in.a + parameter_window : in.a;
}

/// Slots: the address, and the size.
void run_bulk_store(const Op& op, Warp& warp, LaneMask lanes) {
  constexpr std::uint32_t unit = 8;
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    const std::uint64_t address = warp.get_bits(op.slots[0], lane, op.widths[0]) + op.offset;
    const std::uint64_t size = warp.get_bits(op.slots[1], lane, op.widths[1]);
    if (size % unit != 0) {
      raise_fault(site, FindingKind::Misaligned,
                  fmt::format("a bulk store's size of {} bytes is no multiple of 8", size));
    }
    if (size > 16 * mib) {
      raise_fault(site, FindingKind::OutOfBounds,
                  fmt::format("a bulk store's size of {} bytes is over 16 MiB", size));
    }
    if (op.modes.space == Space::Generic && space_at(address) != Space::Shared) {
      raise_fault(site, FindingKind::Trap, "a bulk store's address is not in shared memory");
    }
    if (size != 0) {
      std::memset(locate_range(site, {AccessKind::Store, op.modes.space, unit}, address, size), 0,
                  size);
    }
  }
}

void lower_st_bulk(Decoder& d) {
  d.take(Modifier::Weak);
  const Space space = d.take(Modifier::SharedCta) ? Space::Shared : Space::Generic;
  const Address address = next_address(d, space);
  const Operand& operand = d.next_operand();
  const std::optional<TypedSlot> held = d.find_register(operand);
  const Type size_type = held && width_of(held->type) == 4 ? Type::U32 : Type::U64;
  const Slot size = d.source(operand, size_type);
  if (const Operand& value = d.next_operand();
      value.kind != Operand::Kind::Integer || value.value != 0) {
    d.invalid("the value must be 0");
  }
  emit_access(d, run_bulk_store, address, {size}, {}).widths[1] = lane_width(size_type);
}

}  // namespace

void lower_ld(Decoder& d) {
  const Modes modes = take_accessed_type(d, storable_types);
  const bool may_poll = take_ordering(d) || d.take(Modifier::Cv);
  d.take_any({Modifier::Ca, Modifier::Cg, Modifier::Cs, Modifier::Lu});
  d.take(Modifier::Weak);
  d.take(Modifier::Nc);
  const bool has_policy = take_cache_hints(d);
  std::vector<Slot> values;
  for (const Operand& element : next_elements(d, modes.count)) {
    values.push_back(d.destination(element, modes.type, Fit::OrWider));
  }
  const Address address = next_address(d, modes.space);
  if (has_policy) {
    d.source(Type::B64);
  }
  const Handler handler = load_handler(modes.type);
  Op& op = emit_access(d, handler, address, values, modes);
  if (may_poll) {
    note_communication(d, op);
  }
}

void lower_st(Decoder& d) {
  if (d.take(Modifier::Async)) {
    lower_st_async(d);
    return;
  }
  if (d.take(Modifier::Bulk)) {
    lower_st_bulk(d);
    return;
  }
  const Modes modes = take_accessed_type(d, storable_types);
  take_ordering(d);
  d.take_any({Modifier::Wb, Modifier::Cg, Modifier::Cs, Modifier::Wt});
  d.take(Modifier::Weak);
  const bool has_policy = take_cache_hints(d);
  const Address address = next_address(d, modes.space);
  if (address.space == Space::Constant) {
    d.invalid("constant memory cannot be written");
  }
  std::vector<Slot> values;
  for (const Operand& element : next_elements(d, modes.count)) {
    values.push_back(
        d.source(element, modes.type, is_float(modes.type) ? Fit::Exact : Fit::OrWider));
  }
  if (has_policy) {
    d.source(Type::B64);
  }
  const Handler handler = store_handler(modes.type);
  emit_access(d, handler, address, values, modes);
}

void lower_cvta(Decoder& d) {
  const bool from_generic = d.take(Modifier::To);
  const Space space = take_addressable_space(d);
  const Type type = d.take_type({Type::U64});
  const Slot destination = d.destination(type);
  const Operand& operand = d.next_operand();
  const bool names_variable = d.variable_named(operand) != nullptr;
  if (space == Space::Parameter && !from_generic && !names_variable) {
    d.emit(widen_parameter_address, {{destination, type}, {d.source(operand, type), type}}, {});
    return;
  }
  // A function's parameter is in local memory, whatever space the instruction names.
  const std::uint64_t window = window_of(names_variable ? d.address(operand, space).space : space);
  d.emit(add_handler(type), {destination, d.source(operand, type),
                             d.constant(type, from_generic ? 0 - window : window)});
}

void lower_isspacep(Decoder& d) {
  Modes modes{.space = take_addressable_space(d)};
  modes.set_variant(d.instruction().reaches_cluster);
  d.emit(run_is_in_space, {d.destination(Type::Pred), d.source(Type::U64)}, modes);
}

}  // namespace ptxstep::ptx
