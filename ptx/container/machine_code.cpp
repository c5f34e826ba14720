#include "ptx/container/machine_code.hpp"

#include <algorithm>
#include <array>

#include <elf.h>

namespace ptxstep::ptx {
namespace {

constexpr std::uint32_t instruction_bytes = 16;
constexpr std::uint8_t entry_symbol_flag = 0x10;

// The bits above an opcode say what kinds of operand follow.
constexpr unsigned opcode_bits = 9;
constexpr unsigned mode_bit = 77;
constexpr std::uint64_t fence_opcode = 0x192;
constexpr std::uint64_t barrier_opcode = 0x11D;

}  // namespace

std::optional<MachineCode> MachineCode::of(Bytes cubin, const std::string& kernel) {
  MachineCode code;
  code.cubin_ = std::move(cubin);
  code.architecture_ = elf_architecture(code.cubin_);
  const ElfFile file(code.cubin_);
  const std::vector<ElfSymbol> symbols = file.symbols();
  bool has_kernel = false;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const ElfSymbol& symbol = symbols[i];
    code.calls_malloc_ = code.calls_malloc_ || symbol.name == "malloc";
    // A function that only one kernel calls lies inside that kernel's section.
    if (symbol.type != STT_FUNC || symbol.section == 0 || symbol.value != 0 ||
        symbol.section >= file.sections().size()) {
      continue;
    }
    const Function function{std::string(symbol.name), i, 0, file.sections()[symbol.section].bytes};
    if (symbol.name == kernel) {
      has_kernel = true;
      code.functions_.insert(code.functions_.begin(), function);
    } else if ((symbol.other & entry_symbol_flag) == 0) {
      code.functions_.push_back(function);
    }
  }
  if (!has_kernel) {
    return std::nullopt;
  }
  std::uint32_t pc = 0;
  for (Function& function : code.functions_) {
    function.first_pc = pc;
    pc += static_cast<std::uint32_t>(align_up(function.code.size(), instruction_bytes));
  }
  code.lines_ = read_line_table(file, ".debug_line");
  return code;
}

const MachineCode::Function* MachineCode::function_at(std::uint32_t pc) const {
  const Function& function =
      *std::prev(std::ranges::upper_bound(functions_, pc, {}, &Function::first_pc));
  return fits_within(pc - function.first_pc, instruction_bytes, function.code.size()) ? &function
                                                                                      : nullptr;
}

MachineCode::Line MachineCode::line_at(std::uint32_t pc) const {
  const Function* function = function_at(pc);
  const LineTable::Place* place =
      function ? lines_.find({function->symbol, pc - function->first_pc}) : nullptr;
  return place && place->file < lines_.files.size() ? Line{lines_.files[place->file], place->line}
                                                    : Line();
}

std::uint64_t MachineCode::field_at(std::uint32_t pc, unsigned first_bit, unsigned bits) const {
  const Function* function = function_at(pc);
  const std::uint64_t word =
      function ? load<std::uint64_t>(function->code, pc - function->first_pc + first_bit / 64 * 8)
               : 0;
  return word >> first_bit % 64 & ((1U << bits) - 1);
}

bool MachineCode::is_strong(std::uint32_t pc) const {
  const std::uint64_t mode = field_at(pc, mode_bit, 4);
  // Before sm_80 the scope and the strength have two bits each. From then on they share a code.
  return architecture_ < 80 ? mode >= 8 : mode >= 5;
}

bool MachineCode::follows_fence(std::uint32_t pc) const {
  constexpr std::array<std::uint64_t, 4> stores_and_barriers{0x185, 0x186, 0x188, barrier_opcode};
  while (pc >= instruction_bytes) {
    pc -= instruction_bytes;
    const std::uint64_t opcode = field_at(pc, 0, opcode_bits);
    if (opcode == fence_opcode || std::ranges::count(stores_and_barriers, opcode) != 0) {
      return opcode == fence_opcode;
    }
  }
  return false;
}

bool MachineCode::is_compare_and_swap(std::uint32_t pc) const {
  const std::uint64_t opcode = field_at(pc, 0, opcode_bits);
  return opcode == 0x1A9 || opcode == 0x18B || opcode == 0x18D;
}

bool MachineCode::is_arrival(std::uint32_t pc) const {
  return field_at(pc, 0, opcode_bits) == barrier_opcode && field_at(pc, mode_bit, 2) == 1;
}

std::vector<std::uint32_t> MachineCode::arrivals() const {
  std::vector<std::uint32_t> found = find({barrier_opcode});
  std::erase_if(found, [&](std::uint32_t pc) { return !is_arrival(pc); });
  return found;
}

std::vector<std::uint32_t> MachineCode::arrivals_between(std::uint32_t first_pc,
                                                         std::uint32_t last_pc) const {
  // No predicate, and the barrier's number is in the instruction.
  constexpr std::uint64_t plain_barrier = 0x7B1D;
  // The calls, branches and returns.
  constexpr std::array<std::uint64_t, 7> jumps{0x143, 0x144, 0x147, 0x149, 0x14A, 0x14C, 0x150};
  std::vector<std::uint32_t> numbers;
  for (std::uint32_t pc = first_pc + instruction_bytes; pc < last_pc; pc += instruction_bytes) {
    if (std::ranges::count(jumps, field_at(pc, 0, opcode_bits)) != 0) {
      return {};
    }
    if (is_arrival(pc) && field_at(pc, 0, 16) == plain_barrier) {
      numbers.push_back(static_cast<std::uint32_t>(field_at(pc, 54, 4)));
    }
  }
  return numbers;
}

std::vector<std::uint32_t> MachineCode::find(Opcodes opcodes) const {
  std::vector<std::uint32_t> found;
  for (const Function& function : functions_) {
    for (std::uint32_t at = 0; at + instruction_bytes <= function.code.size();
         at += instruction_bytes) {
      if (std::ranges::count(opcodes,
                             load<std::uint16_t>(function.code, at) % (1U << opcode_bits)) != 0) {
        found.push_back(function.first_pc + at);
      }
    }
  }
  return found;
}

bool MachineCode::has_load_between(std::uint32_t first_pc, std::uint32_t last_pc) const {
  constexpr std::array<std::uint64_t, 4> loads{0x180, 0x181, 0x184, 0x3B};
  for (std::uint32_t pc = first_pc + instruction_bytes; pc < last_pc; pc += instruction_bytes) {
    if (std::ranges::count(loads, field_at(pc, 0, opcode_bits)) != 0) {
      return true;
    }
  }
  return false;
}

std::vector<std::uint32_t> MachineCode::traps() const { return find({0x15C}); }

Bytes MachineCode::cubin_with_exits_for_traps() const {
  constexpr std::array<std::uint64_t, 2> exit{0x94D, 0x380'0000};
  // The predicate, and the bits that schedule the instruction.
  constexpr std::array<std::uint64_t, 2> kept{0xF000, ~std::uint64_t{0} << 41U};
  Bytes cubin = cubin_;
  for (const std::uint32_t pc : traps()) {
    const Function& function = *function_at(pc);
    const auto at =
        static_cast<std::size_t>(function.code.data() - cubin_.data()) + (pc - function.first_pc);
    for (const std::size_t half : {0U, 1U}) {
      const auto word = load<std::uint64_t>(cubin, at + 8 * half);
      store(cubin, at + 8 * half, (word & kept.at(half)) | exit.at(half));
    }
  }
  return cubin;
}

bool MachineCode::has_float_arithmetic() const {
  return has_opcode({0x20, 0x21, 0x23, 0x28, 0x29, 0x2B});
}

bool MachineCode::has_atomics() const {
  return has_opcode({0x18A, 0x18B, 0x18C, 0x18D, 0x18E, 0x1A8, 0x1A9}) ||
         (architecture_ >= 90 && has_opcode({0x1A2, 0x1A3, 0x1A6, 0x1B6, 0x1BB}));
}

bool MachineCode::has_fence() const { return has_opcode({fence_opcode}); }

bool MachineCode::has_strong_store() const {
  return std::ranges::any_of(find({0x185, 0x186}), [&](std::uint32_t pc) { return is_strong(pc); });
}

bool MachineCode::may_signal_in_shared_memory() const {
  return has_opcode({0x18C, 0x18D}) ||
         std::ranges::any_of(find({0x188}), [&](std::uint32_t pc) { return follows_fence(pc); });
}

bool MachineCode::has_signalled_copies() const {
  return architecture_ >= 80 && has_opcode({0x1B0, 0x1BA});
}

bool MachineCode::has_cluster_barrier() const { return architecture_ >= 90 && has_opcode({0x1C7}); }

bool MachineCode::uses_tensor_maps() const {
  return architecture_ >= 90 && has_opcode({0x1B4, 0x1B5, 0x1B6});
}

bool MachineCode::has_asynchronous_products() const {
  return architecture_ == 90 ? has_opcode({0x1F0, 0x1F1, 0x1F2, 0x1F3})
                             : architecture_ >= 100 && has_opcode({0x1EA});
}

}  // namespace ptxstep::ptx
