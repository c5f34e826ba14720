#include "check/cpu/volatile_reads.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace ptxstep::ptx {
namespace {

/// A value that goes into floating-point arithmetic is taken to be data, not a flag.
bool is_float_arithmetic(const InstructionUses& uses) {
  return !uses.writes.empty() && is_float(uses.writes[0].used_as) && !uses.is(Opcode::Mov) &&
         !uses.is(Opcode::Selp);
}

bool may_steer(const InstructionUses& reader, Slot slot, bool is_global) {
  const auto is_its_address = [&](const RegisterUse& use) {
    return use.slot == slot && use.is_address;
  };
  if ((reader.guard && reader.guard->slot == slot) ||
      std::ranges::any_of(reader.reads, is_its_address)) {
    return true;
  }
  if (!reader.is(Category::Store)) {
    return reader.is(Opcode::Atom, Opcode::Call, Opcode::Brx);
  }
  // One thread may read a global flag for its whole block, and pass it on in shared memory.
  return reader.space == Space::Parameter || reader.space == Space::Local ||
         (is_global && reader.space == Space::Shared);
}

}  // namespace

void VolatileReads::index_registers() {
  if (definitions_) {
    return;
  }
  definitions_.emplace(kernel_);
  for (const InstructionUses& uses : kernel_.uses) {
    for (const RegisterUse& use : uses.reads) {
      readers_.emplace(use.slot, &uses);
    }
    if (uses.guard) {
      readers_.emplace(uses.guard->slot, &uses);
    }
  }
}

bool VolatileReads::takes_lock(const Op& store) {
  index_registers();
  const auto [answer, is_new] = lock_stores_.try_emplace(store.origin);
  if (is_new) {
    const InstructionUses& uses = kernel_.uses[store.origin];
    answer->second = follows_poll(uses) && is_taken_back(uses);
  }
  return answer->second;
}

bool VolatileReads::has_same_address(const InstructionUses& a, const InstructionUses& b) const {
  return a.end_op != 0 && a.is(Category::Store, Category::Load, Category::Atomic) &&
         definitions_->op_of(a).offset == definitions_->op_of(b).offset && base_of(a) == base_of(b);
}

bool VolatileReads::follows_poll(const InstructionUses& store) const {
  constexpr std::size_t max_distance = 16;
  const std::size_t number = definitions_->op_of(store).origin;
  std::uint32_t loop_start = UINT32_MAX;
  for (std::size_t back = 1; back <= std::min(number, max_distance); ++back) {
    const InstructionUses& uses = kernel_.uses[number - back];
    if (has_same_address(uses, store)) {
      return uses.is(Category::Load) && loop_start <= uses.first_op;
    }
    if (uses.is(Category::Barrier, Category::Atomic)) {
      return false;
    }
    if (uses.end_op != 0 && definitions_->op_of(uses).flow == Flow::Branch) {
      loop_start = std::min(loop_start, definitions_->op_of(uses).target);
    }
  }
  return false;
}

bool VolatileReads::is_taken_back(const InstructionUses& store) const {
  const auto stored_by = [&](const InstructionUses& uses) {
    return definitions_->constant_in(uses, definitions_->op_of(uses).slots[1], 1);
  };
  const auto later = std::span(kernel_.uses).subspan(definitions_->op_of(store).origin + 1);
  const auto next = std::ranges::find_if(
      later, [&](const InstructionUses& uses) { return has_same_address(uses, store); });
  return next != later.end() && next->is(Category::Store) && stored_by(store) && stored_by(*next) &&
         stored_by(store) != stored_by(*next);
}

bool VolatileReads::fetches_data(const Op& load, bool is_global) {
  index_registers();
  const auto [answer, is_new] = answers_.try_emplace({load.origin, is_global});
  if (is_new) {
    answer->second = is_only_stored(kernel_.uses[load.origin], is_global) ||
                     starts_update(kernel_.uses[load.origin]);
  }
  return answer->second;
}

/// The register or variable that an access's address was copied from.
Slot VolatileReads::base_of(const InstructionUses& access) const {
  constexpr int max_copies = 4;
  Slot base = definitions_->op_of(access).slots[0];
  for (int i = 0; i < max_copies; ++i) {
    const InstructionUses* writer = definitions_->only_writer_of(base);
    if (writer == nullptr || !writer->is(Opcode::Mov, Opcode::Cvta) || writer->reads.size() != 1) {
      break;
    }
    base = writer->reads.front().slot;
  }
  return base;
}

/// Setting a flag to a constant is no update. Nor is taking turns: waiting in a loop, or testing
/// for one value, and then handing over.
bool VolatileReads::starts_update(const InstructionUses& load) const {
  constexpr std::size_t max_distance = 64;
  const Op& op = definitions_->op_of(load);
  const std::size_t next = op.origin + 1;
  for (const InstructionUses& uses :
       std::span(kernel_.uses).subspan(next, std::min(max_distance, kernel_.uses.size() - next))) {
    if (uses.end_op == 0) {
      continue;
    }
    const Op& later = definitions_->op_of(uses);
    const bool tests_flag =
        uses.comparison == Comparison::Equal && !load.writes.empty() &&
        std::ranges::count(uses.reads, load.writes.front().slot, &RegisterUse::slot) != 0;
    if (tests_flag || uses.is(Category::Barrier, Category::Fence, Category::Atomic) ||
        (later.flow == Flow::Branch && later.target <= load.first_op)) {
      return false;
    }
    if (!has_same_address(uses, load)) {
      continue;
    }
    if (uses.is(Category::Store)) {
      return !definitions_->constant_in(uses, later.slots[1], 1);
    }
    // In `if (a[j] > a[i]) a[i] = a[j]`, the test reads what is then moved.
    if (is_only_stored(uses, false)) {
      return true;
    }
  }
  return false;
}

bool VolatileReads::is_only_stored(const InstructionUses& load, bool is_global) const {
  std::set<const InstructionUses*> seen{&load};
  std::vector<const InstructionUses*> waiting{&load};
  bool is_used = false;
  while (!waiting.empty()) {
    const InstructionUses& writer = *waiting.back();
    waiting.pop_back();
    for (const RegisterUse& result : writer.writes) {
      const auto [first, last] = readers_.equal_range(result.slot);
      for (const auto& [slot, reader] : std::ranges::subrange(first, last)) {
        if (may_steer(*reader, slot, is_global)) {
          return false;
        }
        is_used = true;
        if (!is_float_arithmetic(*reader) && seen.insert(reader).second) {
          waiting.push_back(reader);
        }
      }
    }
  }
  return is_used;
}

}  // namespace ptxstep::ptx
