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

bool VolatileReads::fetches_data(const Op& load, bool is_global) {
  if (readers_.empty()) {
    for (const InstructionUses& uses : kernel_.uses) {
      for (const RegisterUse& use : uses.reads) {
        readers_.emplace(use.slot, &uses);
      }
      if (uses.guard) {
        readers_.emplace(uses.guard->slot, &uses);
      }
    }
  }
  const auto [answer, is_new] = answers_.try_emplace({load.origin, is_global});
  if (is_new) {
    answer->second = is_only_stored(kernel_.uses[load.origin], is_global);
  }
  return answer->second;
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
