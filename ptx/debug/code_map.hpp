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
  std::string_view function;  ///< The symbol. Empty if inlined and not named in the PTX.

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
  /// The source line in its own function, then in each function inlined there, outermost first.
  /// Lines in CUDA's headers are left out.
  std::vector<SourcePlace> places;
  std::vector<std::uint32_t> writes;  ///< Registers, by number.
  /// Whether this is an `ld.param` or a `cvta`. Compilers move those far from their source lines,
  /// so breakpoints avoid them.
  bool is_setup = false;
};

/// The instruction where a breakpoint stops. `level` indexes the matching entry of its `places`.
struct BreakSite {
  std::uint32_t instruction = 0;
  std::size_t level = 0;
};

/// Maps source lines to a kernel's instructions, and lists its registers with their names.
class CodeMap {
 public:
  /// The kernel must be lowered with the `observed` option, and must outlive the map.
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

  /// Returns the instructions where a thread enters the line: once in each loop iteration, and in
  /// each inlined copy. For a line with no code, the next line that has code is used.
  std::vector<BreakSite> sites_of_line(std::uint64_t file, std::uint32_t line) const;
  std::vector<BreakSite> sites_of_ptx_line(std::uint32_t line) const;
  std::vector<BreakSite> sites_of_function(std::string_view symbol) const;
  /// Returns the symbols of the functions that the kernel can reach, including inlined ones.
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
