#include "check/rules/struct_copies.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

using StructPieces = std::map<const InstructionUses*, StructPiece>;

/// A load or a store at a constant offset from a base register.
struct PlacedAccess {
  const InstructionUses* uses = nullptr;
  Slot base = 0;
  std::uint64_t offset = 0;
  std::uint32_t size = 0;  ///< The size of each element.
  std::uint32_t count = 0;
};

PlacedAccess placed_access(const Definitions& definitions, const InstructionUses& uses) {
  constexpr int max_sums = 4;
  const Op& op = definitions.op_of(uses);
  PlacedAccess access{&uses, op.slots[0], op.offset, width_of(op.modes.type), op.modes.count};
  for (int i = 0; i < max_sums; ++i) {
    const InstructionUses* sum = definitions.only_writer_of(access.base);
    if (sum == nullptr || !sum->is(Opcode::Add) || sum->reads.size() != 1) {
      break;
    }
    const Op& add = definitions.op_of(*sum);
    const auto term = definitions.constant_in(*sum, add.slots[2], width_of(sum->reads[0].used_as));
    if (!term) {
      break;
    }
    access.base = add.slots[1];
    access.offset += *term;
  }
  return access;
}

/// Marks the stores that may copy padding. Padding follows a member, and ends at a multiple of an
/// alignment that is greater than the padding's length.
void mark_padding_stores(const Definitions& definitions, const std::vector<PlacedAccess>& stores,
                         StructPieces& pieces) {
  const std::uint64_t start = std::ranges::min(stores, {}, &PlacedAccess::offset).offset;
  std::uint32_t widest = 0;
  std::uint64_t end = 0;
  for (const PlacedAccess& store : stores) {
    widest = std::max(widest, store.size);
    end = std::max(end, store.offset + std::uint64_t{store.size} * store.count);
  }
  for (const PlacedAccess& store : stores) {
    // A debug build copies by words, whatever the members are, and names no state space.
    const bool may_be_upper_word = store.size == 4 && store.count == 1 && end - start >= 16 &&
                                   (store.offset - start) % 8 == 4 &&
                                   (widest == 8 || !store.uses->has(Space::Global));
    const bool may_be_narrow_gap = store.size < 4 && (store.offset - start) % widest != 0;
    if (stores.size() > 1 && !is_float(definitions.op_of(*store.uses).modes.type)) {
      pieces[store.uses].is_copied_piece = true;
      pieces[store.uses].may_store_padding = may_be_narrow_gap || may_be_upper_word;
    }
  }
}

/// Whether a store assigns to a member. A copy, by contrast, stores untyped bits that it loaded.
bool is_assignment(const Definitions& definitions, const PlacedAccess& store) {
  const Op& op = definitions.op_of(*store.uses);
  const auto writers = definitions.writers_of(op.slots[1]);
  return store.count == 1 &&
         (is_float(op.modes.type) || definitions.constant_in(*store.uses, op.slots[1], 4) ||
          (!writers.empty() && !writers.front()->is(Opcode::Ld)));
}

/// Returns the bytes in which an `and` with a constant clears any bit.
std::uint8_t bytes_masked_by(const Definitions& definitions, const InstructionUses& mask) {
  const std::uint32_t size = width_of(mask.writes[0].used_as);
  const std::uint64_t bits =
      ~definitions.constant_in(mask, definitions.op_of(mask).slots[2], size).value_or(UINT64_MAX);
  unsigned bytes = 0;
  for (std::uint32_t i = 0; i < std::min(size, 8U); ++i) {
    bytes |= (bits >> (8 * i) & 0xFFU) != 0 ? 1U << i : 0;
  }
  return static_cast<std::uint8_t>(bytes);
}

/// An assignment to a bit-field loads its word, masks the field off, and stores the word back.
void mark_field_masks(const Definitions& definitions, const PlacedAccess& store,
                      StructPieces& pieces) {
  constexpr std::size_t max_steps = 32;
  struct Value {
    Slot slot = 0;
    std::vector<const InstructionUses*> masks;  ///< The masks between this value and the store.
  };
  std::vector<Value> values{{definitions.op_of(*store.uses).slots[1]}};
  for (std::size_t i = 0; i < std::min(values.size(), max_steps); ++i) {
    const InstructionUses* writer = definitions.only_writer_of(values[i].slot);
    std::vector<const InstructionUses*> masks = values[i].masks;
    if (writer != nullptr && writer->is(Opcode::And, Opcode::Or, Opcode::Cvt, Opcode::Selp)) {
      if (writer->is(Opcode::And)) {
        masks.push_back(writer);
      }
      for (const RegisterUse& use : writer->reads) {
        values.push_back({use.slot, masks});
      }
    } else if (writer != nullptr && writer->is(Opcode::Ld)) {
      const PlacedAccess load = placed_access(definitions, *writer);
      if (load.base != store.base || load.offset != store.offset) {
        continue;
      }
      for (const InstructionUses* mask : masks) {
        pieces[mask].bytes_with_fields = bytes_masked_by(definitions, *mask);
      }
    }
  }
}

}  // namespace

StructPieces find_struct_pieces(const Definitions& definitions) {
  StructPieces pieces;
  std::set<std::pair<Slot, std::uint64_t>> assigned;
  std::vector<PlacedAccess> loads;
  std::map<Slot, std::vector<PlacedAccess>> run_of_stores;
  const auto end_run = [&] {
    for (const auto& [base, stores] : std::exchange(run_of_stores, {})) {
      mark_padding_stores(definitions, stores, pieces);
    }
  };
  for (const InstructionUses& uses : definitions.kernel.uses) {
    if (uses.end_op == uses.first_op) {
      continue;
    }
    if (definitions.op_of(uses).flow != Flow::Next) {
      end_run();
    } else if (uses.is(Opcode::Ld) && !uses.has(Space::Parameter)) {
      loads.push_back(placed_access(definitions, uses));
    } else if (uses.is(Opcode::St) && !uses.has(Space::Parameter)) {
      const PlacedAccess store = placed_access(definitions, uses);
      run_of_stores[store.base].push_back(store);
      mark_field_masks(definitions, store, pieces);
      if (is_assignment(definitions, store)) {
        assigned.emplace(store.base, store.offset);
      }
    }
  }
  end_run();
  for (const PlacedAccess& load : loads) {
    for (std::uint32_t i = 0; i < load.count; ++i) {
      if (assigned.contains({load.base, load.offset + std::uint64_t{i} * load.size})) {
        pieces[load.uses].members |= static_cast<std::uint8_t>(1U << i);
      }
    }
  }
  return pieces;
}

}  // namespace ptxstep::ptx
