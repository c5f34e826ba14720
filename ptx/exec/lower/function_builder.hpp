#pragma once

#include <array>
#include <map>
#include <set>

#include "ptx/analysis/contraction.hpp"
#include "ptx/exec/lower/kernel_builder.hpp"

namespace ptxstep::ptx {

class Decoder;

/// Emits the ops of one instruction.
using LowerFunction = void (*)(Decoder&);

/// Lowers one function: it lays out the frame, gives registers their slots, and links the branches.
class FunctionBuilder {
 public:
  FunctionBuilder(KernelBuilder& kernel, const Function& function);
  void lower(LowerFunction lower_instruction);

  KernelBuilder& kernel() { return kernel_; }
  const Function& function() const { return function_; }
  const Body& body() const { return body_; }
  Slot frame() const { return output_.frame; }
  std::uint32_t frame_size() const { return output_.frame_size; }

  /// Returns the slot of one part of a register. `type` is the part's type.
  Slot slot_of(const Symbol& symbol, std::size_t part, Type type);
  /// Returns a slot that may be reused after the current instruction.
  Slot temporary(Type type);
  /// Returns a new slot that acts as a register of the function but has no name in the PTX.
  Slot hidden_register(Type type);
  Slot carry_flag();
  /// Returns the address of a variable in any kind of memory.
  Address address_of(const Variable& variable);
  bool is_ever_read(const Symbol& symbol);
  /// Whether the operand's value is known at compile time.
  bool is_constant(const Instruction& instruction, const Operand& operand);

  /// Marks a branch whose target, now an instruction's position, must become an op's index.
  void link_branch(std::size_t op) { branches_.push_back(op); }
  std::uint32_t add_jump_table(std::vector<std::uint32_t> positions);

  const Contractions& contractions() const { return contractions_; }
  /// The slots in which a fused multiply leaves its factors for the adds that use them.
  std::array<Slot, 2>& factors_of(std::uint32_t multiply) { return factors_[multiply]; }

 private:
  void lay_out_frame();
  std::uint64_t place_in_frame(const Variable& variable, std::uint64_t end);
  std::vector<FrameRange> frame_ranges(const std::vector<Variable>& declared);
  void lower_block(const BasicBlock& block, const std::vector<Origin>& origins,
                   LowerFunction lower_instruction);
  Op& add_implied_op(Flow flow);

  KernelBuilder& kernel_;
  const Function& function_;
  const Body& body_;
  LoweredFunction& output_;

  std::map<std::pair<Symbol, std::size_t>, Slot> slots_;
  std::map<const Variable*, std::uint64_t> frame_offsets_;
  std::array<std::vector<Slot>, 3> temporaries_;  // Predicates, then 32 and 64 bits.
  std::array<std::size_t, 3> temporaries_used_{};
  std::optional<Slot> carry_flag_;
  std::optional<std::set<Symbol>> read_registers_;
  std::optional<std::set<Symbol>> constant_registers_;
  Contractions contractions_;
  std::map<std::uint32_t, std::array<Slot, 2>> factors_;
  std::vector<std::size_t> branches_;
  std::vector<std::size_t> jump_tables_;
};

}  // namespace ptxstep::ptx
