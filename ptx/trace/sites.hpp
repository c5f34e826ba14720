#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx/exec/executor.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// What an instruction's results come from, or what else it does.
enum class Role : std::uint8_t {
  Compute,    ///< The result depends only on the operands.
  Placement,  ///< The result depends on memory layout, like a variable's address.
  Arbitrary,  ///< The result depends on timing or the device's choice, like `%clock`.
  Shuffle,
  Collective,  ///< The result depends on the operands of all the warp's lanes.
  Parameter,   ///< It loads a kernel parameter.
  Load,
  Store,
  Atomic,
  UntracedLoad,   ///< It reads memory at addresses that are not traced, as `ldmatrix` does.
  UntracedStore,  ///< It writes memory at addresses that are not traced, as `cp.async` does.
  Barrier,
  Call,
  Return,
  Other,
};

/// A source operand: a register or an immediate.
struct Input {
  const RegisterUse* use = nullptr;
  std::uint64_t constant = 0;
  Type type = Type::B32;

  bool is_address() const { return use != nullptr && use->is_address; }
};

/// One static instruction of a traced kernel.
struct TraceSite {
  const InstructionUses* uses = nullptr;
  const Op* op = nullptr;  ///< The op that does the instruction's main work.
  const LoweredFunction* function = nullptr;
  Origin origin;
  Role role = Role::Other;
  std::string form;  ///< Such as "ld.global.f32".
  std::vector<Input> inputs;
  bool starts_function = false;
  bool is_approximate = false;
  /// The result is a product that ptxas may fuse into a sum. Recording it would prevent the fusion.
  bool is_product = false;
  /// An approximate `div` or `rcp` whose final multiply is fused into a sum.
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

  /// These two apply only to a memory access.
  std::uint32_t element_bytes() const { return width_of(op->modes.type); }
  std::uint32_t access_bytes() const { return element_bytes() * op->modes.count; }
  /// The index in `inputs` of the first value that a store writes.
  std::size_t first_stored() const { return !inputs.empty() && inputs[0].is_address() ? 1 : 0; }
  /// The type of a result, or of a value that a store writes.
  Type type_of_value(std::size_t index) const;
  std::size_t value_count() const {
    return role == Role::Store ? op->modes.count : uses->writes.size();
  }
};

/// The accurate `expf` ends in the same `ex2` as the fast one. This instruction tells them apart.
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
  /// The approximate instructions, and the range reductions.
  const std::vector<const TraceSite*>& approximate_sites() const { return approximate_sites_; }
  /// Returns the number of the site that starts at that offset in the text.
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

/// Returns a mask of the bits that a value of `type` occupies.
inline std::uint64_t mask_of(Type type) {
  if (type == Type::Pred) {
    return 1;
  }
  return width_of(type) >= 8 ? UINT64_MAX : (1ULL << (8 * width_of(type))) - 1;
}

}  // namespace ptxstep::ptx
