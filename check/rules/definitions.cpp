#include "check/rules/definitions.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace ptxstep::ptx {

Definitions::Definitions(const LoweredKernel& of) : kernel(of) {
  for (const InstructionUses& uses : kernel.uses) {
    for (const RegisterUse& written : uses.writes) {
      writers_[written.slot].push_back(&uses);
    }
  }
}

std::span<const InstructionUses* const> Definitions::writers_of(Slot slot) const {
  const auto found = writers_.find(slot);
  return found == writers_.end() ? std::span<const InstructionUses* const>() : found->second;
}

const InstructionUses* Definitions::only_writer_of(Slot slot) const {
  const auto writers = writers_of(slot);
  return writers.size() == 1 && !writers.front()->guard ? writers.front() : nullptr;
}

std::optional<std::uint64_t> Definitions::constant_in(const InstructionUses& uses, Slot operand,
                                                      std::uint32_t width) const {
  constexpr int max_copies = 4;
  const InstructionUses* user = &uses;
  for (int i = 0; i < max_copies; ++i) {
    if (std::ranges::count(user->reads, operand, &RegisterUse::slot) == 0) {
      std::uint64_t bits = 0;
      if (width > sizeof bits || operand + width > kernel.registers.size()) {
        break;
      }
      std::memcpy(&bits, &kernel.registers[operand], width);
      return bits;
    }
    user = only_writer_of(operand);
    if (user == nullptr || !user->is(Opcode::Mov) || user->variable || contains(user->text, "{")) {
      break;
    }
    operand = op_of(*user).slots[1];
  }
  return std::nullopt;
}

}  // namespace ptxstep::ptx
