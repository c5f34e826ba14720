#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ptx/exec/program/lowered_kernel.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::debug {

struct SourcePlace {
  std::uint64_t file = 0;
  std::uint32_t line = 0;
  std::string_view function;  ///< Its symbol. Empty for an inlined one that the PTX does not name.

  friend auto operator<=>(const SourcePlace&, const SourcePlace&) = default;
};

struct Register {
  std::uint32_t number = 0;
  std::string name;
  ptx::Slot slot = 0;
  ptx::Type type = ptx::Type::B32;  ///< As declared, or for untyped bits as they are used.
  const ptx::LoweredFunction* function = nullptr;
  std::uint32_t first_mention = 0;
};

struct MappedInstruction {
  const ptx::InstructionUses* uses = nullptr;
  const ptx::LoweredFunction* function = nullptr;
  std::uint32_t ptx_line = 0;
  /// Its line in its function, then in each function inlined there. CUDA's headers are left out.
  std::vector<SourcePlace> places;
  std::vector<std::uint32_t> writes;  ///< Registers, by number.
  /// It fetches a parameter. Compilers move those far from their lines, so stops avoid them.
  bool is_setup = false;
};

/// Where a breakpoint stops, and which of the instruction's places it was asked for by.
struct BreakSite {
  std::uint32_t instruction = 0;
  std::size_t level = 0;
};

/// A kernel's instructions by their lines, and its registers by their names.
class CodeMap {
 public:
  /// The kernel was lowered to be observed, and outlives this.
  CodeMap(const ptx::Module& module, const ptx::LoweredKernel& kernel);
  CodeMap(const CodeMap&) = delete;
  CodeMap& operator=(const CodeMap&) = delete;

  const ptx::LoweredKernel& kernel() const { return kernel_; }
  const std::vector<MappedInstruction>& instructions() const { return instructions_; }
  const MappedInstruction& at(std::uint32_t instruction) const {
    return instructions_.at(instruction);
  }
  const std::vector<Register>& registers() const { return registers_; }
  bool has_source_lines() const;

  /// Where a thread begins that line: once in each pass of a loop, and in each inlined copy. A line
  /// with no code stands for the next that has some.
  std::vector<BreakSite> sites_of_line(std::uint64_t file, std::uint32_t line) const;
  std::vector<BreakSite> sites_of_ptx_line(std::uint32_t line) const;
  std::vector<BreakSite> sites_of_function(std::string_view symbol) const;
  /// Those that the kernel can reach, inlined ones too.
  std::vector<std::string> function_symbols() const;

 private:
  void map_places(const ptx::Module& module, const ptx::LoweredFunction& function);
  void map_registers();
  std::vector<BreakSite> sites_where(const std::function<bool(const SourcePlace&)>& matches,
                                     bool is_line) const;
  std::vector<BreakSite> beginnings(const std::vector<BreakSite>& copy) const;

  const ptx::LoweredKernel& kernel_;
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::string> inlined_names_;
  std::vector<MappedInstruction> instructions_;
  std::vector<Register> registers_;
};

}  // namespace ptxstep::debug
