#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx/exec/executor.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// What an instruction's results come from, or what else it does.
enum class Role : std::uint8_t {
  Compute,    ///< From its operands alone.
  Placement,  ///< From where the device puts things, as a variable's address is.
  Arbitrary,  ///< From timing or the device's own choice, as the clock is.
  Shuffle,
  Collective,  ///< From the operands of all its warp's lanes.
  Parameter,   ///< It loads one of the kernel's.
  Load,
  Store,
  Atomic,
  HiddenLoad,   ///< It reads memory at places that are not traced, as `ldmatrix` does.
  HiddenStore,  ///< It writes memory at such places, as `cp.async` does.
  Barrier,
  Call,
  Return,
  Other,
};

/// A register that an instruction reads, or a number that it spells out.
struct Input {
  const RegisterUse* use = nullptr;
  std::uint64_t constant = 0;
  Type type = Type::B32;

  bool is_address() const { return use != nullptr && use->is_address; }
};

/// One instruction, as a trace knows it.
struct TraceSite {
  const InstructionUses* uses = nullptr;
  const Op* op = nullptr;  ///< The one that does its main work.
  const LoweredFunction* function = nullptr;
  Origin origin;
  Role role = Role::Other;
  std::string form;  ///< Such as "ld.global.f32".
  std::vector<Input> inputs;
  bool starts_function = false;
  bool is_approximate = false;
  /// An unrounded product on its way to a sum. To record it would stop the two being fused.
  bool is_product = false;
  /// An approximate `div` or `rcp` whose last multiply goes into a sum.
  bool is_fused_quotient = false;

  bool has(auto what) const { return uses->has(what); }
  bool is(auto... any) const { return uses->is(any...); }
  bool accesses_memory() const {
    return role == Role::Load || role == Role::Store || role == Role::Atomic;
  }
  /// It loads or stores an argument or a result of a call.
  bool passes_argument() const { return accesses_memory() && has(Space::Parameter); }
  /// An `add` or `sub` that may be fused with a multiply.
  bool is_unrounded_sum() const;
  bool is_unrounded_product() const;
  bool reads_carry() const { return is(Opcode::Addc, Opcode::Subc, Opcode::Madc); }

  /// Of a memory access.
  std::uint32_t element_bytes() const { return width_of(op->modes.type); }
  std::uint32_t access_bytes() const { return element_bytes() * op->modes.count; }
  /// Where among the inputs those that a store writes begin.
  std::size_t first_stored() const { return !inputs.empty() && inputs[0].is_address() ? 1 : 0; }
  /// Of a result, or of what a store writes.
  Type type_of_value(std::size_t index) const;
  std::size_t value_count() const {
    return role == Role::Store ? op->modes.count : uses->writes.size();
  }
};

/// The accurate `expf` ends in the same `ex2` as the fast one, and is known by this.
constexpr std::string_view range_reduction = "fma.rm.f32";

/// A kernel's instructions, numbered for tracing.
class TracedKernel {
 public:
  /// Throws UnsupportedError for a kernel that cannot be traced.
  TracedKernel(const Module& module, std::string_view kernel);

  const std::string& text() const { return *text_; }
  const LoweredKernel& lowered() const { return program_.lowered(); }
  /// In the order of the text.
  const std::vector<TraceSite>& sites() const { return sites_; }
  /// Range reductions among them.
  const std::vector<const TraceSite*>& approximate_sites() const { return approximate_sites_; }
  /// The number of the one that starts at that offset in the text.
  std::optional<std::uint32_t> site_at(std::uint64_t offset) const;
  /// Where a function's body lies in the text, with its braces.
  ByteRange body_of(const LoweredFunction& function) const { return bodies_.at(&function); }
  /// The module's variables in global memory that the kernel names.
  const std::vector<const LoweredVariable*>& variables() const { return variables_; }

  bool has_hidden_stores() const;
  bool reads_atomic_results() const { return reads_atomic_results_; }
  bool calls(std::string_view function) const;

 private:
  void mark_fused_quotients(const Module& module);
  void mark_products();

  std::shared_ptr<const std::string> text_;
  Program program_;
  std::vector<TraceSite> sites_;
  std::vector<const TraceSite*> approximate_sites_;
  std::map<const LoweredFunction*, ByteRange> bodies_;
  std::vector<const LoweredVariable*> variables_;
  bool reads_atomic_results_ = false;
};

/// The bits that a value of that type has.
inline std::uint64_t mask_of(Type type) {
  if (type == Type::Pred) {
    return 1;
  }
  return width_of(type) >= 8 ? UINT64_MAX : (1ULL << (8 * width_of(type))) - 1;
}

}  // namespace ptxstep::ptx
